# Services and Ingresses in this policy's namespace may use one ingress group,
# and no egress group.
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroupPolicy
metadata:
  name: groups
spec:
  ingress: [shared-ingress]
  egress: []
