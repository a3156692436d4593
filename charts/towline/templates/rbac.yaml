apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "towline.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "towline.labels" . | nindent 4 }}
  {{- with .Values.operatorConfig.serviceAccountAnnotations }}
  annotations:
    {{- include "towline.stringMap" . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "towline.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "towline.labels" . | nindent 4 }}
rules:
  {{- include "towline.generatedRules" (list . "Role") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "towline.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "towline.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "towline.name" . | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "towline.name" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "towline.clusterName" . | quote }}
  labels:
    {{- include "towline.labels" . | nindent 4 }}
rules:
  {{- include "towline.clusterRules" (list . "cluster") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "towline.clusterName" . | quote }}
  labels:
    {{- include "towline.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "towline.clusterName" . | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "towline.name" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
