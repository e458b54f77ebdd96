{{- /*
Kubernetes deletes all that a namespace holds at once, the operator's Role and RoleBinding too. The operator could then
never remove its finalizers, and the namespace would stay Terminating. This policy refuses to delete the two until the
namespace's own status shows that no such finalizer is left. Kubernetes keeps trying.
*/}}
{{- $namespaces := include "rayprism.namespaces" . }}
{{- $hasPolicies := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- if and $namespaces $hasPolicies (dig "rbacEnable" true .Values.AsMap) (not .Values.singleNamespaceInstall) }}
{{- $role := include "rayprism.globalName" . }}
{{- $name := print $role ".namespace-deletion" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "rayprism.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ splitList "," $namespaces | toJson }}}
    resourceRules:
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [roles, rolebindings], operations: [DELETE]}
  matchConditions:
    # The request to delete a whole collection has no name.
    - name: the-operators
      expression: oldObject.metadata.name == '{{ $role }}'
  variables:
    - name: conditions
      expression: "has(namespaceObject.status.conditions) ? namespaceObject.status.conditions : []"
    # Kubernetes has counted the finalizers of every kind only once it has got as far as this policy.
    - name: areFinalizersCounted
      expression: variables.conditions.exists(it, it.type == 'NamespaceDeletionContentFailure' && it.message.contains('{{ $name }}'))
    - name: hasRayFinalizers
      expression: variables.conditions.exists(it, it.type == 'NamespaceFinalizersRemaining' && it.message.matches(' (ray[.]io|rayprism[.]dev)/'))
  validations:
    - expression: namespaceObject.status.phase != 'Terminating' || (variables.areFinalizersCounted && !variables.hasRayFinalizers)
      message: Rayprism keeps its rights until the namespace's Ray resources are gone
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "rayprism.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
