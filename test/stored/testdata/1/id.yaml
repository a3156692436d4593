apiVersion: v1
kind: Secret
metadata:
  name: towline-id
  namespace: tailscale
type: Opaque
data:
  id: dG93bGluZS1GSVhUVVJF
