{{- $values := .Values.AsMap }}
{{- $logging := .Values.logging | default dict }}
{{- $configuration := print (include "rayprism.configuration" .) (.Values.trustedKeys | default "") }}
{{- $annotations := merge dict (.Values.podAnnotations | default dict) (.Values.annotations | default dict) }}
{{- if $configuration }}
{{- /* The operator reads these files once, so a change must replace the Pods. */}}
{{- $_ := set $annotations "rayprism.dev/configuration" (sha256sum $configuration) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rayprism.metadata" . | nindent 2 }}
spec:
  replicas: {{ include "rayprism.replicas" . }}
  {{- if include "rayprism.leaseNamespace" . }}
  {{- /* Spelt out, since server-side apply cannot drop a default when a later upgrade needs Recreate. */}}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}
  {{- else }}
  # With no Lease, the old Pod must be gone before the new one starts.
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {{- include "rayprism.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rayprism.labels" . | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "rayprism.serviceAccount" . | quote }}
      {{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{- include "rayprism.override" (list $security .Values.podSecurityContext) | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "rayprism.selector" . | nindent 14 }}
      {{- $pullSecrets := concat (.Values.image.pullSecrets | default list) (.Values.imagePullSecrets | default list) | uniq }}
      {{- range $field, $value := dict "imagePullSecrets" $pullSecrets "nodeSelector" .Values.nodeSelector "affinity" .Values.affinity "tolerations" .Values.tolerations "priorityClassName" .Values.priorityClassName }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: operator
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            {{- range concat (include "rayprism.flags" . | fromYamlArray) (.Values.args | default list) }}
            - {{ toJson . }}
            {{- end }}
          env:
            - {name: RAYPRISM_CACHE, value: /tmp/cache}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8082}
            {{- if include "rayprism.webhook" . }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            {{- include "rayprism.override" (list (dict "timeoutSeconds" 5) .Values.livenessProbe) | nindent 12 }}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            {{- include "rayprism.override" (list (dict "periodSeconds" 3 "timeoutSeconds" 3) .Values.readinessProbe) | nindent 12 }}
          resources: {{ include "rayprism.resources" . }}
          {{- $security = dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
          securityContext: {{- include "rayprism.override" (list $security .Values.securityContext) | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $configuration }}
            - {name: configuration, mountPath: /etc/rayprism, readOnly: true}
            {{- end }}
            {{- with $logging.baseDir }}
            - {name: logs, mountPath: {{ quote . }}}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- /* Compiled guests are mapped from here, so this must be on a disk and not in memory. */}}
        - {name: tmp, emptyDir: {}}
        {{- if $configuration }}
        - {name: configuration, configMap: {name: {{ .Release.Name }}-configuration}}
        {{- end }}
        {{- if $logging.baseDir }}
        - {name: logs, emptyDir: { {{- with $logging.sizeLimit }}sizeLimit: {{ toJson . }}{{ end -}} }}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "rayprism.metadata" . | nindent 2 }}
spec:
  type: {{ dig "service" "type" "ClusterIP" $values }}
  selector: {{- include "rayprism.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ dig "service" "port" 8080 $values }}, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "rayprism.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "rayprism.selector" . | nindent 6 }}
