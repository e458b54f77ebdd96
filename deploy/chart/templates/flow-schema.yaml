{{- /* A busy API server queues one account's requests together, so a renewal of the Lease would wait behind our writes. */}}
{{- $lease := include "rayprism.leaseNamespace" . }}
{{- if and $lease (dig "rbacEnable" true .Values.AsMap) (not .Values.singleNamespaceInstall) -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "rayprism.globalName" . }}.lease
  labels: {{- include "rayprism.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  # This is the precedence that Kubernetes gives to the elections of its own controllers in kube-system.
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ include "rayprism.serviceAccount" . | quote }}, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch], namespaces: [{{ quote $lease }}]}
{{- end }}
