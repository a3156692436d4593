apiVersion: v1
kind: Service
metadata:
  name: ts-db-1-0a1b2c3d4e5f
  namespace: tailscale
  labels:
    tailscale.com/managed: 'true'
    tailscale.com/parent-resource: db-1
    tailscale.com/parent-resource-ns: ''
    tailscale.com/parent-resource-type: peer
  annotations:
    towline.dev/peer: db-1.example.ts.net
spec:
  ports: [{name: tcp-9100, protocol: TCP, port: 9100, targetPort: 11001}]
