apiVersion: v1
kind: Secret
metadata:
  name: edge-0-config
  namespace: tailscale
  annotations:
    towline.dev/settings: '{"batchedMaps":true}'
type: Opaque
data:
  cap-106.hujson: eyJWZXJzaW9uIjoiYWxwaGEwIn0=
