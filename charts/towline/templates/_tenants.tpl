{{/*
The operator's rules for outside its own namespace, as a list. Takes a list: the root and a scope.
With watchNamespaces, scope "namespace" gives those to grant in each and "cluster" the rest.
*/}}
{{- define "towline.clusterRules" -}}
{{- $root := first . }}
{{- $rules := include "towline.generatedRules" (list $root "ClusterRole") | fromYamlArray }}
{{- /* This right is optional, so it is granted here and by no RBAC marker. */}}
{{- if include "towline.on" $root.Values.readTLSSecrets }}
  {{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "get" "list" "watch")) }}
{{- end }}
{{- $rules = concat $rules (include "towline.gatewayRules" $root | fromYamlArray) }}
{{- if $root.Values.watchNamespaces }}
  {{- $tenantKinds := list "services" "endpointslices" "ingresses" "secrets" "configmaps" "pods" "statefulsets" "tailnetegresses" "oidcclients"
    "gateways" "listenersets" "httproutes" "grpcroutes" "tlsroutes" "tcproutes" "udproutes" "referencegrants" "backendtlspolicies" }}
  {{- $forNamespace := eq (last .) "namespace" }}
  {{- $chosen := list }}
  {{- range $rule := $rules }}
    {{- $resources := list }}
    {{- range $rule.resources }}
      {{- if eq (has (splitList "/" . | first) $tenantKinds) $forNamespace }}{{ $resources = append $resources . }}{{ end }}
    {{- end }}
    {{- /* Events are written anywhere, and read only where watched. */}}
    {{- if has "events" $rule.resources }}
      {{- $resources = list "events" }}
      {{- $rule = set (deepCopy $rule) "verbs" (ternary (list "list") (without $rule.verbs "list") $forNamespace) }}
    {{- end }}
    {{- if $resources }}{{ $chosen = append $chosen (set (deepCopy $rule) "resources" $resources) }}{{ end }}
  {{- end }}
  {{- $rules = $chosen }}
{{- end }}
{{- toYaml $rules }}
{{- end }}
