# An ExternalName is forwarded by name, and is never down. Exposure wins over egress.
kind: Service
metadata:
  name: db
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/tailnet-ip: "100.64.0.7"
spec:
  type: ExternalName
  externalName: db.example.com
  ports:
    - {name: http, port: 80}
---
kind: EndpointSlice
metadata:
  labels: {kubernetes.io/service-name: db}
addressType: IPv4
ports: []
endpoints:
  - {addresses: ["10.244.0.1"], conditions: {ready: false}}
