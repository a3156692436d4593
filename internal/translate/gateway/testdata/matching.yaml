kind: Gateway
metadata: {name: gw}
spec:
  gatewayClassName: tailscale
  listeners:
    - {name: http, protocol: HTTP, port: 80}
    - {name: apps, protocol: HTTP, port: 80, hostname: "*.example.com"}
---
kind: HTTPRoute
metadata: {name: older}
spec:
  parentRefs: [{name: gw, sectionName: http}]
  rules:
    - {}
    - matches:
        - path: {value: /api/}
        - {path: {value: /api}, queryParams: [{name: v, value: "2"}, {name: v, value: "3"}]}
        - {path: {value: /api}, headers: [{name: X-Env, value: "dev|test", type: RegularExpression}, {name: x-env, value: prod}]}
        - {path: {value: /api}, method: POST}
        - path: {type: RegularExpression, value: "/v[0-9]+"}
        - path: {type: Exact, value: /}
        - path: {value: /api/longer}
---
kind: HTTPRoute
metadata: {name: a-newer}
spec:
  parentRefs: [{name: gw, sectionName: http}]
  rules: [{matches: [{path: {value: /api}}, {path: {value: /new}}]}]
---
kind: HTTPRoute
metadata: {name: hosts}
spec:
  parentRefs: [{name: gw, sectionName: apps}]
  hostnames: [shop.example.com, "*.com", example.com, shop.example.org]
  rules: [{}]
---
kind: GRPCRoute
metadata: {name: calls}
spec:
  parentRefs: [{name: gw, sectionName: apps}]
  hostnames: [grpc.example.com, shop.example.com]
  rules:
    - matches:
        - {}
        - method: {method: Get}
        - method: {service: shop.Cart}
        - {method: {service: shop.Cart}, headers: [{name: Version, value: two}]}
        - method: {service: .shop.Cart, method: Add}
        - method: {type: RegularExpression, service: '^a\..*$'}
---
kind: GRPCRoute
metadata: {name: too-late}
spec:
  parentRefs: [{name: gw, sectionName: http}]
  rules: [{}]
