{{- with include "rayprism.webhook" . -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "rayprism.webhookService" $ }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- /* Without the selector's labels, by which the ServiceMonitor finds the Service for metrics. */}}
    app.kubernetes.io/component: webhook
    {{- with omit ($.Values.labels | default dict) "app.kubernetes.io/component" }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector: {{- include "rayprism.selector" $ | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ . }}
  labels: {{- include "rayprism.labels" $ | nindent 4 }}
webhooks:
  # The operator adds caBundle.
  - name: workloads.rayprism.dev
    clientConfig:
      service: {name: {{ include "rayprism.webhookService" $ }}, namespace: {{ $.Release.Namespace }}, path: /validate}
    rules:
      - {apiGroups: [ray.io], apiVersions: [v1], resources: [rayjobs, rayclusters, rayservices, raycronjobs], operations: [CREATE, UPDATE]}
      - {apiGroups: [rayprism.dev], apiVersions: [v1alpha1], resources: [rayclusterpools], operations: [CREATE, UPDATE]}
    {{- with include "rayprism.namespaces" $ }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ splitList "," . | toJson }}}
    {{- end }}
    matchConditions:
      - name: not-the-operator
        expression: request.userInfo.username != 'system:serviceaccount:{{ $.Release.Namespace }}:{{ include "rayprism.serviceAccount" $ }}'
      - name: not-being-deleted
        expression: "!has(object.metadata.deletionTimestamp)"
    # The reconciler enforces the same rules.
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
{{- end }}
