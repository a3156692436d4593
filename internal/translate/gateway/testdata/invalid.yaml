# It has no spec, and yet the routing that an earlier identity is to serve.
kind: Gateway
metadata:
  name: gw
  annotations: {tailscale.com/tags: "tag:admin", tailscale.com/hostname: a.b}
  finalizers: [tailscale.com/finalizer]
spec:
  gatewayClassName: deleted
  addresses: [{type: Hostname, value: gw.example.com}, {value: 100.64.0.9}]
  infrastructure: {parametersRef: {group: "", kind: ConfigMap, name: tuning}}
  listeners: [{name: http, protocol: HTTP, port: 80}]
---
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs: [{name: gw}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
