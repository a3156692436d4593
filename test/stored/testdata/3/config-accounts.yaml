apiVersion: v1
kind: Secret
metadata:
  name: edge-0-config
  namespace: tailscale
  annotations:
    towline.dev/settings: '{"installACMEAccount":"MFkw","sharedACMEAccount":"0123456789ab"}'
type: Opaque
data:
  cap-106.hujson: eyJWZXJzaW9uIjoiYWxwaGEwIn0=
