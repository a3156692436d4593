---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: operator
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - tailscale.com
  resources:
  - proxyclasses
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - tailscale.com
  resources:
  - proxyclasses/status
  verbs:
  - patch
