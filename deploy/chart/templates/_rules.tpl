{{/* Wherever jobs run. */}}
{{- define "rayprism.jobRules" -}}
- {apiGroups: [ray.io], resources: [rayjobs], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [ray.io], resources: [rayclusters], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [ray.io], resources: [rayservices], verbs: [get, list, watch, patch]}
- {apiGroups: [ray.io], resources: [raycronjobs], verbs: [get, list, watch]}
- {apiGroups: [ray.io], resources: [rayjobs/status, rayclusters/status, rayservices/status, raycronjobs/status], verbs: [patch]}
- {apiGroups: [ray.io], resources: [rayjobs/finalizers, rayclusters/finalizers, rayservices/finalizers, raycronjobs/finalizers], verbs: [update]}
- {apiGroups: [rayprism.dev], resources: [rayclusterpools], verbs: [get, list, watch]}
- {apiGroups: [rayprism.dev], resources: [rayclusterpools/status], verbs: [patch]}
- {apiGroups: [rayprism.dev], resources: [rayclusterpools/finalizers], verbs: [update]}
- {apiGroups: [""], resources: [pods, services, configmaps], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
# A submitter has the only copy of a job's log once the head is lost.
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
# Only an event says why a submitter's Pod was refused, or a volume cannot be mounted.
- {apiGroups: [""], resources: [events], verbs: [list]}
# Saved logs leave room under a quota on ConfigMaps.
- {apiGroups: [""], resources: [resourcequotas], verbs: [list, watch]}
# A RayService's endpoints, and its incremental upgrades.
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
- {apiGroups: [gateway.networking.k8s.io], resources: [gateways, httproutes], verbs: [get, list, watch, create, patch, delete]}
# Token auth.
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create]}
# A pool's idle clusters, where Ray cannot check a token.
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create]}
# The autoscaler's account. The operator can grant only what it has itself.
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch, create]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, list, watch, create]}
- {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
# enableIngress.
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch, create, patch]}
- {apiGroups: [route.openshift.io], resources: [routes], verbs: [get, list, watch, create]}
{{- if .Values.useKubernetesProxy }}
- {apiGroups: [""], resources: [pods/proxy], verbs: [get, create, update]}
{{- end }}
{{- with get (dict "volcano" "scheduling.volcano.sh" "scheduler-plugins" "scheduling.x-k8s.io") (include "rayprism.batchScheduler" .) }}
- {apiGroups: [{{ . }}], resources: [podgroups], verbs: [get, list, watch, create, patch]}
{{- end }}
{{- with include "rayprism.createRules" . }}
# What guests may create.
{{ . }}
{{- end }}
{{- with .Values.extraRules }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "rayprism.leaseRules" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [ray-operator-leader], verbs: [get, patch]}
{{- end }}

{{/*
In the operator's own namespace: saved revisions, the key for supervision records, the sources of guests, the Secrets
of endpoints, and as a rule the Lease.
*/}}
{{- define "rayprism.ownRules" -}}
{{- if eq (include "rayprism.leaseNamespace" .) .Release.Namespace -}}
{{ include "rayprism.leaseRules" . }}
{{ end -}}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- with include "rayprism.webhook" . }}
# The webhook's certificate.
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ . }}-tls], verbs: [list, watch, patch]}
{{- end }}
{{- end }}

{{- define "rayprism.globalRules" -}}
- {apiGroups: [rayprism.dev], resources: [submissionmodes, raypolicies], verbs: [get, list, watch]}
- {apiGroups: [rayprism.dev], resources: [submissionmodes/status, raypolicies/status], verbs: [patch]}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
{{- with include "rayprism.webhook" . }}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [{{ . }}], verbs: [get, list, watch, patch]}
{{- end }}
{{- if not (include "rayprism.namespaces" .) }}
# To notice a KubeRay that runs in another namespace.
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [ray-operator-leader], verbs: [list]}
{{ include "rayprism.jobRules" . }}
{{- end }}
{{- end }}
