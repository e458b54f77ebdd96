{{- $values := .Values.AsMap }}
{{- $name := include "rayprism.globalName" . }}
{{- if dig "serviceAccount" "create" true $values -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "rayprism.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "rayprism.labels" . | nindent 4 }}
{{- end }}

{{- if dig "rbacEnable" true $values }}
{{- if not .Values.singleNamespaceInstall }}
{{- include "rayprism.grant" (dict "root" . "name" $name "rules" (include "rayprism.globalRules" .)) }}
{{- end }}
{{- include "rayprism.grant" (dict "root" . "name" .Release.Name "namespace" .Release.Namespace "rules" (include "rayprism.ownRules" .)) }}
{{- $lease := include "rayprism.leaseNamespace" . }}
{{- if and $lease (ne $lease .Release.Namespace) }}
{{- include "rayprism.grant" (dict "root" . "name" (print $name ".lease") "namespace" $lease "rules" (include "rayprism.leaseRules" .)) }}
{{- end }}
{{- if include "rayprism.hasNamespacedRoles" . }}
{{- range include "rayprism.namespaces" . | splitList "," | compact }}
{{- include "rayprism.grant" (dict "root" $ "name" $name "namespace" . "rules" (include "rayprism.jobRules" $)) }}
{{- end }}
{{- end }}
{{- range $namespace, $rules := include "rayprism.lookupRules" . | fromYaml }}
{{- $role := dict "root" $ "name" (print $name ".lookups") "rules" (join "\n" $rules) }}
{{- if ne $namespace "*" }}
{{- $_ := set $role "namespace" $namespace }}
{{- end }}
{{- include "rayprism.grant" $role }}
{{- end }}

{{- if and .Values.aggregateRoles (not .Values.singleNamespaceInstall) }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}.{{ $role }}
  labels:
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
    {{- with $.Values.labels }}{{ toYaml . | nindent 4 }}{{ end }}
rules:
  - {apiGroups: [ray.io], resources: [rayjobs, rayclusters, rayservices, raycronjobs], verbs: [{{ $verbs }}]}
  - {apiGroups: [rayprism.dev], resources: [rayclusterpools, rayclusterpools/scale], verbs: [{{ $verbs }}]}
{{- end }}
{{- end }}
{{- end }}
