{{- define "rayprism.selector" -}}
app.kubernetes.io/name: rayprism
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "rayprism.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "rayprism.selector" . | nindent 2 }}
{{- end }}

{{/* Cluster-scoped names must not collide between releases in different namespaces. */}}
{{- define "rayprism.globalName" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}
{{- end }}

{{/* A role and its binding to the operator. Takes root, name, rules, and a namespace unless it is cluster-wide. */}}
{{- define "rayprism.grant" -}}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- pick . "name" "namespace" | toYaml | nindent 2 }}
rules: {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- pick . "name" "namespace" | toYaml | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .root.Release.Name }}, namespace: {{ .root.Release.Namespace }}}
{{- end }}
