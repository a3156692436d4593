apiVersion: v1
kind: Secret
metadata:
  name: edge-0-config
  namespace: tailscale
  annotations:
    towline.dev/settings: '{"likelyRelay":999}'
type: Opaque
data:
  cap-106.hujson: eyJWZXJzaW9uIjoiYWxwaGEwIn0=
