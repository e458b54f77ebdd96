{{/* Wherever jobs run. */}}
{{- define "rayprism.jobRules" -}}
- {apiGroups: [ray.io], resources: [rayjobs], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [ray.io], resources: [rayclusters], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [ray.io], resources: [rayjobs/status, rayclusters/status], verbs: [patch]}
- {apiGroups: [ray.io], resources: [rayjobs/finalizers, rayclusters/finalizers], verbs: [update]}
- {apiGroups: [""], resources: [pods, services, configmaps], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
# Token auth.
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create]}
# The autoscaler's account. The operator can grant only what it has itself.
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch, create]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, list, watch, create]}
- {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
# enableIngress.
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch, create, patch]}
- {apiGroups: [route.openshift.io], resources: [routes], verbs: [get, list, watch, create]}
{{- if .Values.useKubernetesProxy }}
- {apiGroups: [""], resources: [pods/proxy], verbs: [get, create]}
{{- end }}
{{- with get (dict "volcano" "scheduling.volcano.sh" "scheduler-plugins" "scheduling.x-k8s.io") .Values.batchScheduler }}
- {apiGroups: [{{ . }}], resources: [podgroups], verbs: [get, list, watch, create, patch]}
{{- end }}
{{- with .Values.extraRules }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* In the operator's own namespace: the lease, saved revisions, and the sources of modes. */}}
{{- define "rayprism.ownRules" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [ray-operator-leader], verbs: [get, patch]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- end }}

{{- define "rayprism.globalRules" -}}
- {apiGroups: [rayprism.dev], resources: [submissionmodes], verbs: [get, list, watch]}
- {apiGroups: [rayprism.dev], resources: [submissionmodes/status], verbs: [patch]}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
{{- if not .Values.watchNamespaces }}
# To notice a KubeRay that runs in another namespace.
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [ray-operator-leader], verbs: [list]}
{{ include "rayprism.jobRules" . }}
{{- end }}
{{- end }}
