{{- define "rayprism.monitoringMetadata" -}}
{{ include "rayprism.metadata" . }}
{{- with .Values.monitoring.labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "rayprism.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "rayprism.selector" . | nindent 6 }}
  endpoints:
    # The kuberay_* series have a namespace label of their own.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "rayprism.monitoringMetadata" . | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "rayprism.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  rayprism.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
