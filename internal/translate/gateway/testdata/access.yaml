kind: Gateway
metadata:
  name: gw
  annotations:
    tailscale.com/proxy-group: in
    tailscale.com/hostname: Portal
    tailscale.com/http-redirect: "true"
    towline.dev/allow: "*@example.com"
spec:
  gatewayClassName: tailscale
  listeners: [{name: https, protocol: HTTPS, port: 8443}]
---
kind: HTTPRoute
metadata:
  name: admin
  annotations: {towline.dev/allow: "cap:example.com/cap/admin", towline.dev/pass-capabilities: example.com/cap/admin, tailscale.com/tags: "tag:x"}
spec:
  parentRefs: [{name: gw}]
  rules: [{matches: [{path: {value: /admin}}], backendRefs: [{name: web, port: 80}]}]
---
kind: HTTPRoute
metadata:
  name: misspelt
  annotations: {towline.dev/alow: alice@example.com}
spec:
  parentRefs: [{name: gw}]
  rules: [{matches: [{path: {value: /ops}}], backendRefs: [{name: web, port: 80}]}]
