{{- $sso := .Values.singleSignOn | default dict }}
{{- if and $sso.proxyGroup $sso.namespaces -}}
{{- $name := printf "%s-oidc-secrets" (include "towline.clusterName" .) }}
{{- $namespaces := toStrings $sso.namespaces | uniq }}
{{- if has "*" $namespaces }}
  {{- $namespaces = ternary (list "*") (append (toStrings (.Values.watchNamespaces | default list)) .Release.Namespace | uniq) (empty .Values.watchNamespaces) }}
{{- end -}}
# Neither verb shows the content of a Secret, as patch and delete can.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name | quote }}
  labels:
    {{- include "towline.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update]
{{- range $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ ternary "ClusterRoleBinding" "RoleBinding" (eq . "*") }}
metadata:
  name: {{ $name | quote }}
  {{- if ne . "*" }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "towline.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "towline.name" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
