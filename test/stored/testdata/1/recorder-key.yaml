apiVersion: v1
kind: Secret
metadata:
  name: tapes-auth-0
  namespace: tailscale
  labels:
    tailscale.com/managed: 'true'
    tailscale.com/parent-resource: tapes
    tailscale.com/parent-resource-type: recorder
    towline.dev/fleet: tapes
    tailscale.com/parent-resource-ns: ''
  annotations:
    towline.dev/key-issued: '2027-01-02T03:04:05Z'
type: Opaque
data:
  authkey: Zml4dHVyZS1rZXk=
