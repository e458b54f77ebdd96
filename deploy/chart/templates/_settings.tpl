{{/* The settings that more than one value decides. */}}

{{/* Separated by commas. Empty for all. */}}
{{- define "rayprism.namespaces" -}}
{{- $listed := .Values.watchNamespaces | default .Values.watchNamespace | default list | join "," | splitList "," | uniq | join "," }}
{{- if .Values.singleNamespaceInstall }}{{ $listed | default .Release.Namespace }}{{ else }}{{ $listed }}{{ end }}
{{- end }}

{{/* Empty if there is no election. */}}
{{- define "rayprism.leaseNamespace" -}}
{{- if dig "leaderElectionEnabled" true .Values.AsMap }}{{ .Values.leaderElectionNamespace | default .Release.Namespace }}{{ end }}
{{- end }}

{{/* Without the Lease, a second replica would work on each job too. */}}
{{- define "rayprism.replicas" -}}
{{- if not (kindIs "invalid" .Values.replicas) }}{{ .Values.replicas }}{{ else if include "rayprism.leaseNamespace" . }}2{{ else }}1{{ end }}
{{- end }}

{{/* Empty if the namespaces that are served get no roles. As in KubeRay, that takes singleNamespaceInstall too. */}}
{{- define "rayprism.hasNamespacedRoles" -}}
{{- if or (dig "crNamespacedRbacEnable" true .Values.AsMap) (not .Values.singleNamespaceInstall) }}true{{ end }}
{{- end }}

{{/* Takes a quantity of CPU, such as 100m or 0.5. */}}
{{- define "rayprism.millicores" -}}
{{- if hasSuffix "m" (toString .) }}{{ trimSuffix "m" . }}{{ else }}{{ mulf . 1000 }}{{ end }}
{{- end }}

{{/* Helm merges a user's CPU limit with our request, and Kubernetes refuses a request that exceeds its limit. */}}
{{- define "rayprism.resources" -}}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- $request := ($resources.requests).cpu }}
{{- $limit := ($resources.limits).cpu }}
{{- if and $request $limit (gt (include "rayprism.millicores" $request | float64) (include "rayprism.millicores" $limit | float64)) }}
{{- $_ := set $resources.requests "cpu" $limit }}
{{- end }}
{{- toJson $resources }}
{{- end }}

{{- define "rayprism.serviceAccount" -}}
{{ (.Values.serviceAccount).name | default .Release.Name }}
{{- end }}

{{/* The value is a name, or KubeRay's map, in which `enabled` means Volcano. */}}
{{- define "rayprism.batchScheduler" -}}
{{- with .Values.batchScheduler }}
{{- if kindIs "string" . }}{{ . }}{{ else if .enabled }}volcano{{ else }}{{ .name | default "" }}{{ end }}
{{- end }}
{{- end }}

{{/* The file for --config, if any. It holds only what has no flag, so that it overrides none. */}}
{{- define "rayprism.configuration" -}}
{{- if (.Values.configuration).enabled -}}
apiVersion: config.ray.io/v1alpha1
kind: Configuration
{{- range $name, $value := omit .Values.configuration "enabled" }}
{{- if $value }}
{{ dict $name $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The name of the ValidatingWebhookConfiguration. Empty if there is none. */}}
{{- define "rayprism.webhook" -}}
{{- if and (dig "webhook" "enabled" (dig "rbacEnable" true .Values.AsMap) .Values.AsMap) (not .Values.singleNamespaceInstall) }}{{ include "rayprism.globalName" . }}{{ end }}
{{- end }}

{{- define "rayprism.webhookService" -}}
{{ .Release.Name }}-webhook
{{- end }}

{{/* The operator's flags, as a YAML list. */}}
{{- define "rayprism.flags" -}}
{{- $flags := list }}
{{- $logging := .Values.logging | default dict }}
{{- $gates := list }}
{{- range .Values.featureGates }}
{{- $gates = append $gates (printf "%s=%t" .name .enabled) }}
{{- end }}
{{- range $flag, $value := dict
  "watch-namespace" (include "rayprism.namespaces" .)
  "batch-scheduler" (include "rayprism.batchScheduler" .)
  "feature-gates" (join "," $gates)
  "config" (and (.Values.configuration).enabled "/etc/rayprism/config.yaml")
  "submission-modes" (and .Values.singleNamespaceInstall "false")
  "trusted-keys" (and .Values.trustedKeys "/etc/rayprism/trusted-keys.pem")
  "webhook" (include "rayprism.webhook" .)
  "enable-leader-election" (and (not (include "rayprism.leaseNamespace" .)) "false")
  "leader-election-namespace" .Values.leaderElectionNamespace
  "default-auth" .Values.defaultAuth
  "use-kubernetes-proxy" .Values.useKubernetesProxy
  "save-logs" (and (eq (toString (.Values.jobLogs).configMaps) "false") "false")
  "log-store" (.Values.jobLogs).store
  "save-logs-timeout" (int (.Values.jobLogs).timeoutSeconds)
  "enable-metrics" (.Values.metrics).enabled
  "reconcile-concurrency" (int .Values.reconcileConcurrency)
  "qps" (.Values.kubeClient).qps
  "burst" (and (not (kindIs "invalid" (.Values.kubeClient).burst)) (int .Values.kubeClient.burst | toString))
  "log-stdout-encoder" $logging.stdoutEncoder
  "log-file-encoder" $logging.fileEncoder
  "log-file-path" (and $logging.baseDir $logging.fileName (printf "%s/%s" $logging.baseDir $logging.fileName))
}}
{{- if $value }}
{{- $flags = append $flags (printf "--%s=%v" $flag $value) }}
{{- end }}
{{- end }}
{{- toYaml $flags }}
{{- end }}
