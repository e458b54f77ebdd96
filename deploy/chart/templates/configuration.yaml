{{- $files := dict }}
{{- range $name, $text := dict "config.yaml" (include "rayprism.configuration" .) "trusted-keys.pem" .Values.trustedKeys }}
{{- if $text }}{{ $_ := set $files $name $text }}{{ end }}
{{- end }}
{{- if $files -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-configuration
  namespace: {{ .Release.Namespace }}
  labels: {{- include "rayprism.labels" . | nindent 4 }}
data: {{- toYaml $files | nindent 2 }}
{{- end }}
