# Only the declared port of a headless Service's ready Pods is opened.
kind: Service
metadata:
  name: store
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/hostname: "store"
spec:
  clusterIP: None
  ports:
    - {name: grpc, port: 10901, targetPort: 8080}
---
kind: EndpointSlice
metadata:
  labels: {kubernetes.io/service-name: store}
addressType: IPv4
ports: [{name: grpc, port: 8080}]
endpoints:
  - {addresses: ["10.244.1.10"], conditions: {ready: true}}
  - {addresses: ["10.244.1.9"], conditions: {ready: true}}
  - {addresses: ["10.244.1.8"], conditions: {ready: false}}
