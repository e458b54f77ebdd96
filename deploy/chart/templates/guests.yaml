{{- range $kind, $all := dict "SubmissionMode" .Values.modes "RayPolicy" .Values.policies }}
{{- range $name, $spec := $all }}
---
apiVersion: rayprism.dev/v1alpha1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $.Values.labels }}
  labels: {{- toYaml . | nindent 4 }}
  {{- end }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
