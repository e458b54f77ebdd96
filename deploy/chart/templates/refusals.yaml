{{- /* What values.schema.json cannot refuse with a reason. All are reported at once, one on each line. */}}
{{- define "rayprism.refusals" }}
{{- $values := .Values.AsMap }}

{{- if and (contains "kuberay" .Values.image.repository) (not (contains "rayprism" .Values.image.repository)) }}
image.repository: {{ .Values.image.repository }} is KubeRay's image; set this and image.tag to Rayprism's
{{- end }}
{{- /* KubeRay's defaults are taken, since a values file often begins as a copy of them. KubeRay 1.3 has the second spelling. */}}
{{- range list "operatorCommand" "operatorComand" }}
{{- if and (get $values .) (ne (toString (get $values .)) "/manager") }}
{{ . }}: the chart runs the image's entrypoint; remove this
{{- end }}
{{- end }}
{{- range list "nameOverride" "fullnameOverride" "componentOverride" }}
{{- if and (get $values .) (not (has (get $values .) (list "kuberay-operator" $.Release.Name))) }}
{{ . }}: objects are named after the release; remove this, and use labels for more labels
{{- end }}
{{- end }}
{{- range $label, $_ := include "rayprism.selector" . | fromYaml }}
{{- if hasKey ($.Values.labels | default dict) $label }}
labels: the chart selects its Pods by {{ $label }}; remove that label
{{- end }}
{{- end }}

{{- $gates := list "RayClusterStatusConditions" "RayJobDeletionPolicy" "RayMultiHostIndexing" "RayServiceIncrementalUpgrade" "RayCronJob" }}
{{- $unsupported := list "SidecarSubmitterRestart" "RayClusterNetworkPolicy" "GCSFaultToleranceEmbeddedStorage" "RayClusterMTLS" "RayClusterHistoryServer" "KubernetesWAS" }}
{{- range .Values.featureGates }}
{{- if not (has .name (concat $gates $unsupported)) }}
featureGates: there is no gate {{ .name }}
{{- else if and .enabled (has .name $unsupported) }}
featureGates: Rayprism does not have {{ .name }}; turn it off
{{- end }}
{{- end }}
{{- range .Values.env }}
{{- if and (eq .name "ENABLE_WEBHOOKS") (eq (toString .value | lower) "true") }}
env: ENABLE_WEBHOOKS is for KubeRay's webhooks; remove it, and see webhook.enabled
{{- end }}
{{- end }}
{{- if and (kindIs "map" .Values.batchScheduler) .Values.batchScheduler.enabled .Values.batchScheduler.name }}
batchScheduler.enabled: it means volcano, and batchScheduler.name is set too; keep only the name
{{- end }}

{{- if and .Values.watchNamespace .Values.watchNamespaces }}
watchNamespace: watchNamespaces is set too; keep one of them
{{- end }}
{{- if and .Values.singleNamespaceInstall .Values.modes }}
modes: SubmissionModes are cluster-scoped, which singleNamespaceInstall rules out; use watchNamespaces in its place
{{- end }}
{{- if and .Values.singleNamespaceInstall .Values.policies }}
policies: RayPolicies are cluster-scoped, which singleNamespaceInstall rules out; use watchNamespaces in its place
{{- end }}
{{- if and .Values.trustedKeys (not (contains "-----BEGIN PUBLIC KEY-----" .Values.trustedKeys)) }}
trustedKeys: it must be the text of public keys; give it with --set-file trustedKeys=cosign.pub
{{- end }}
{{- if and .Values.extraRules (not (and (dig "rbacEnable" true $values) (include "rayprism.hasNamespacedRoles" .))) }}
extraRules: the role that would hold them is turned off by rbacEnable or crNamespacedRbacEnable; add them to your own
{{- end }}
{{- range $value := list "readableKinds" "allowedKinds" }}
{{- if and (get $values $value) (not (dig "rbacEnable" true $values)) }}
{{ $value }}: it only adds rights to the roles, which rbacEnable turns off; add them to your own
{{- else if and (get $values $value) $.Values.singleNamespaceInstall }}
{{ $value }}: it is for modes and policies, which singleNamespaceInstall rules out; use watchNamespaces in its place
{{- end }}
{{- end }}
{{- if not (or (dig "serviceAccount" "create" true $values) .Values.serviceAccount.name) }}
serviceAccount.name: serviceAccount.create is false, so name the account to use
{{- end }}
{{- if not (include "rayprism.leaseNamespace" .) }}
{{- if gt (int .Values.replicas) 1 }}
leaderElectionEnabled: without it, all {{ .Values.replicas }} replicas would work on each job; set replicas to 1
{{- end }}
{{- if .Values.leaderElectionNamespace }}
leaderElectionNamespace: it has no effect while leaderElectionEnabled is false
{{- end }}
{{- end }}

{{- range $value, $file := dict "modes" "submissionmodes" "policies" "raypolicies" }}
{{- $crd := $.Files.Get (printf "crds/%s.yaml" $file) | fromYaml }}
{{- range $name, $spec := get $values $value | default dict }}
{{- $schema := (first $crd.spec.versions).schema.openAPIV3Schema.properties.spec }}
{{- include "rayprism.unknownFields" (list (print $value "." $name) $spec $schema $crd.spec.names.kind) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* The fields that the API server would drop. Takes a list of a path, the value there, its schema and the kind. */}}
{{- define "rayprism.unknownFields" }}
{{- $path := index . 0 }}
{{- $value := index . 1 }}
{{- $schema := index . 2 }}
{{- $kind := index . 3 }}
{{- if and (kindIs "map" $value) $schema.properties }}
{{- range $name, $field := $value }}
{{- with get $schema.properties $name }}
{{- include "rayprism.unknownFields" (list (print $path "." $name) $field . $kind) }}
{{- else }}
{{ $path }}.{{ $name }}: a {{ $kind }} has no such field
{{- end }}
{{- end }}
{{- else if and (kindIs "slice" $value) $schema.items }}
{{- range $index, $item := $value }}
{{- include "rayprism.unknownFields" (list (printf "%s[%d]" $path $index) $item $schema.items $kind) }}
{{- end }}
{{- end }}
{{- end }}

{{- with include "rayprism.refusals" . }}
{{- fail (print "these values are refused (see docs/chart-values.md):" .) }}
{{- end }}
