{{/* The value gateway, with its defaults for a release whose reused values predate it. */}}
{{- define "towline.gateway" -}}
{{- $given := .Values.gateway | default dict }}
enabled: {{ include "towline.on" (ternary $given.enabled true (hasKey $given "enabled")) | quote }}
className: {{ include "towline.text" (ternary $given.className "tailscale" (hasKey $given "className")) | quote }}
{{- end }}

{{/* The operator's rules for the Gateway API, as a list. They are optional, so no RBAC marker has them. */}}
{{- define "towline.gatewayRules" -}}
{{- if (include "towline.gateway" . | fromYaml).enabled }}
- apiGroups: [gateway.networking.k8s.io]
  resources: [backendtlspolicies, gatewayclasses, gateways, grpcroutes, httproutes, listenersets, referencegrants, tcproutes, tlsroutes, udproutes]
  verbs: [get, list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gatewayclasses]
  verbs: [create]
- apiGroups: [gateway.networking.k8s.io]
  resources: [backendtlspolicies/status, gatewayclasses/status, gateways, gateways/status, grpcroutes/status, httproutes/status, listenersets/status, tcproutes/status, tlsroutes/status, udproutes/status]
  verbs: [patch]
{{- /* ConfigMaps hold the authorities for backends and clients, and listeners select Namespaces by label. */}}
- apiGroups: [""]
  resources: [configmaps, namespaces]
  verbs: [get, list, watch]
{{- /* This owns the GatewayClass. */}}
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [{{ include "towline.clusterName" . | quote }}]
  verbs: [get]
{{- end }}
{{- end }}
