{{- if .Values.watchNamespaces -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "towline.clusterName" $ }}-namespaced
  labels:
    {{- include "towline.labels" . | nindent 4 }}
rules:
  {{- include "towline.clusterRules" (list . "namespace") | nindent 2 }}
{{- range append (toStrings .Values.watchNamespaces) .Release.Namespace | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "towline.clusterName" $ }}-namespaced
  namespace: {{ quote . }}
  labels:
    {{- include "towline.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "towline.clusterName" $ }}-namespaced
subjects:
  - kind: ServiceAccount
    name: {{ include "towline.name" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
