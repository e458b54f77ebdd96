{{/* The operator's rights over the kinds that guests look up and create. */}}

{{/* Takes a list of the root and a field. Gives, as YAML, that value's `kinds` and those of the chart's own guests. */}}
{{- define "rayprism.guestKinds" -}}
{{- $values := (first .).Values }}
{{- $kinds := get $values (last .) | default list }}
{{- range list $values.modes $values.policies }}
{{- range $_, $spec := . }}
{{- $kinds = concat $kinds (get ($spec | default dict) (last $) | default list) }}
{{- end }}
{{- end }}
{{- dict "kinds" $kinds | toYaml }}
{{- end }}

{{/* Takes a list of the root and a kind. Gives the kind's `resource` if a value has one, or else its English plural. */}}
{{- define "rayprism.resource" -}}
{{- $values := (first .).Values }}
{{- $kind := last . }}
{{- $name := lower $kind.kind }}
{{- $resource := print $name "s" }}
{{- if eq $name "endpoints" }}
{{- $resource = $name }}
{{- else if regexMatch "(s|x|ch|sh)$" $name }}
{{- $resource = print $name "es" }}
{{- else if regexMatch "[^aeiou]y$" $name }}
{{- $resource = print (trimSuffix "y" $name) "ies" }}
{{- end }}
{{- range concat ($values.readableKinds | default list) ($values.allowedKinds | default list) }}
{{- if and .resource (eq .apiVersion $kind.apiVersion) (eq .kind $kind.kind) }}
{{- $resource = .resource }}
{{- end }}
{{- end }}
{{- $resource }}
{{- end }}

{{/* Takes a list of the root, a kind and the verbs. */}}
{{- define "rayprism.kindRule" -}}
{{- $kind := index . 1 }}
{{- $group := regexReplaceAll "/?[^/]*$" $kind.apiVersion "" }}
{{- $resource := include "rayprism.resource" (list (first .) $kind) -}}
- {apiGroups: [{{ quote $group }}], resources: [{{ quote $resource }}], verbs: [{{ last . }}]}
{{- end }}

{{- define "rayprism.createRules" -}}
{{- $rules := list }}
{{- range (include "rayprism.guestKinds" (list . "allowedKinds") | fromYaml).kinds }}
{{- $rules = append $rules (include "rayprism.kindRule" (list $ . "get, list, watch, create, patch, delete")) }}
{{- end }}
{{- uniq $rules | join "\n" }}
{{- end }}

{{/* Gives, as YAML, the list of rules for lookups in each namespace. The key `*` is for the whole cluster. */}}
{{- define "rayprism.lookupRules" -}}
{{- $served := include "rayprism.namespaces" . | default "*" | splitList "," }}
{{- $rules := dict }}
{{- range (include "rayprism.guestKinds" (list . "readableKinds") | fromYaml).kinds }}
{{- $rule := include "rayprism.kindRule" (list $ . "list, watch") }}
{{- range .namespaces | default $served }}
{{- $_ := set $rules . (append (get $rules . | default list) $rule | uniq) }}
{{- end }}
{{- end }}
{{- toYaml $rules }}
{{- end }}
