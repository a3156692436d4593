{{- if .Values.watchNamespaces -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailscale-operator-namespaced
  labels:
    {{- include "towline.labels" . | nindent 4 }}
rules:
  {{- include "towline.clusterRules" (list . "namespace") | nindent 2 }}
{{- range append (toStrings .Values.watchNamespaces) .Release.Namespace | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tailscale-operator-namespaced
  namespace: {{ quote . }}
  labels:
    {{- include "towline.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tailscale-operator-namespaced
subjects:
  - kind: ServiceAccount
    name: operator
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
