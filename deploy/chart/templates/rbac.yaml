{{- $name := include "rayprism.globalName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "rayprism.metadata" . | nindent 2 }}
{{- include "rayprism.grant" (dict "root" . "name" $name "rules" (include "rayprism.globalRules" .)) }}
{{- include "rayprism.grant" (dict "root" . "name" .Release.Name "namespace" .Release.Namespace "rules" (include "rayprism.ownRules" .)) }}
{{- range .Values.watchNamespaces }}
{{- include "rayprism.grant" (dict "root" $ "name" $name "namespace" . "rules" (include "rayprism.jobRules" $)) }}
{{- end }}
{{- if .Values.aggregateRoles }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}.{{ $role }}
  labels:
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - {apiGroups: [ray.io], resources: [rayjobs, rayclusters], verbs: [{{ $verbs }}]}
{{- end }}
{{- end }}
