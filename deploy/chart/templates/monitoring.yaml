{{- $monitor := (.Values.metrics).serviceMonitor | default dict }}
{{- $labels := merge dict (.Values.monitoring.labels | default dict) (include "rayprism.labels" . | fromYaml) }}
{{- $metadata := dict "name" .Release.Name "namespace" .Release.Namespace "labels" $labels }}
{{- if or .Values.monitoring.serviceMonitor $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- merge (dict "namespace" ($monitor.namespace | default .Release.Namespace) "labels" (merge dict ($monitor.additionalLabels | default dict) ($monitor.selector | default dict))) $metadata | toYaml | nindent 2 }}
spec:
  namespaceSelector:
    matchNames: [{{ quote .Release.Namespace }}]
  selector:
    matchLabels: {{- include "rayprism.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      # The series about jobs have a namespace label of their own.
      honorLabels: {{ dig "honorLabels" true $monitor }}
      {{- with $monitor.interval }}
      interval: {{ . }}
      {{- end }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (dict "labels" (dict "grafana_dashboard" "1")) $metadata | toYaml | nindent 2 }}
data:
  rayprism.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
