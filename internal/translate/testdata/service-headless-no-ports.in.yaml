# A headless Service that declares no port opens them all.
kind: Service
metadata:
  name: peers
  annotations:
    tailscale.com/expose: "true"
spec:
  clusterIP: None
---
kind: EndpointSlice
metadata:
  labels: {kubernetes.io/service-name: peers}
addressType: IPv4
ports: []
endpoints:
  - {addresses: ["10.244.1.10"], conditions: {ready: true}}
  - {addresses: ["10.244.1.9"], conditions: {ready: true}}
