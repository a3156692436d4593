# A second tailnet, and an ingress group on it.
apiVersion: v1
kind: Secret
metadata:
  name: partner-oauth
  namespace: tailscale # the operator's
stringData:
  client_id: CLIENT_ID
  client_secret: CLIENT_SECRET
---
apiVersion: tailscale.com/v1alpha1
kind: Tailnet
metadata:
  name: partner
spec:
  loginUrl: "" # Tailscale's hosted control plane
  credentials:
    secretName: partner-oauth
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: partner-ingress
spec:
  type: ingress
  replicas: 1
  tailnet: partner
