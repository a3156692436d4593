# Only what the operator reads back.
apiVersion: v1
kind: Service
metadata:
  name: edge-metrics
  namespace: tailscale
  labels:
    tailscale.com/metrics-target: edge
  annotations:
    towline.dev/monitored: 'false'
