{{/*
`helm upgrade --reuse-values` leaves out the defaults that are newer than the installed chart, so no template may
count on a key being there.
*/}}

{{- define "rayprism.selector" -}}
app.kubernetes.io/name: rayprism
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "rayprism.labels" -}}
{{ include "rayprism.selector" . }}
{{- with .Values.labels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "rayprism.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "rayprism.labels" . | nindent 2 }}
{{- end }}

{{/* Takes a list of two maps. Each field of the second replaces that of the first. */}}
{{- define "rayprism.override" -}}
{{- $fields := deepCopy (first .) }}
{{- range $name, $value := last . }}
{{- $_ := set $fields $name $value }}
{{- end }}
{{- toYaml $fields }}
{{- end }}

{{/* Cluster-scoped names must not collide between releases in different namespaces. */}}
{{- define "rayprism.globalName" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}
{{- end }}

{{/* A role and its binding to the operator. Takes root, name, rules, and a namespace unless it is cluster-wide. */}}
{{- define "rayprism.grant" -}}
{{- $kind := ternary "Role" "ClusterRole" (hasKey . "namespace") }}
{{- $metadata := pick . "name" "namespace" }}
{{- with .root.Values.labels }}
{{- $_ := set $metadata "labels" . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "rayprism.serviceAccount" .root | quote }}, namespace: {{ .root.Release.Namespace }}}
{{- end }}
