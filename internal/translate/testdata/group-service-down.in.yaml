# A shared address forwards only declared ports, and is down with no ready endpoint.
kind: Service
metadata:
  name: queue
  annotations:
    tailscale.com/proxy-group: "in"
    tailscale.com/proxy-class: "small"
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  clusterIP: "fd00:96::7"
  ports:
    - {name: http, port: 80}
---
kind: EndpointSlice
metadata:
  labels: {kubernetes.io/service-name: queue}
addressType: IPv6
ports: [{name: http, port: 8080}]
endpoints:
  - {addresses: ["fd00::1"], conditions: {ready: false}}
