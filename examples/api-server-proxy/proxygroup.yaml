# Serves the Kubernetes API at https://kube.<tailnet>.ts.net.
# It needs the Helm value apiServerProxyConfig.allowImpersonation=true.
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: kube
spec:
  type: kube-apiserver
  replicas: 2
  kubeAPIServer:
    mode: auth
---
# Callers to whom the tailnet's policy grants the group tailnet-readers may read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tailnet-readers
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: view
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: tailnet-readers
