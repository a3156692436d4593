apiVersion: v1
kind: Secret
metadata:
  name: tapes-0
  namespace: tailscale
  labels:
    tailscale.com/managed: 'true'
    tailscale.com/parent-resource: tapes
    tailscale.com/parent-resource-type: recorder
    towline.dev/fleet: tapes
    tailscale.com/parent-resource-ns: ''
  annotations:
    towline.dev/stale-pod: uid-pod
type: Opaque
data: {}
