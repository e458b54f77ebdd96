{{- range $name, $spec := .Values.modes }}
---
apiVersion: rayprism.dev/v1alpha1
kind: SubmissionMode
metadata:
  name: {{ $name }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
