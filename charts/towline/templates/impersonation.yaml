{{- $apiProxy := .Values.apiServerProxyConfig | default dict }}
{{- if or (include "towline.on" $apiProxy.mode) (include "towline.on" $apiProxy.allowImpersonation) }}
# API server proxies in auth mode run as this account. The operator's own cannot impersonate.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-apiserver-auth-proxy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "towline.labels" . | nindent 4 }}
  annotations:
    {{- include "towline.outlivesUninstall" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailscale-auth-proxy
  labels:
    {{- include "towline.labels" . | nindent 4 }}
  annotations:
    {{- include "towline.outlivesUninstall" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [users, groups]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tailscale-auth-proxy
  labels:
    {{- include "towline.labels" . | nindent 4 }}
  annotations:
    {{- include "towline.outlivesUninstall" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tailscale-auth-proxy
subjects:
  - kind: ServiceAccount
    name: kube-apiserver-auth-proxy
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
