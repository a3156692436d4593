kind: Gateway
metadata: {name: gw}
spec:
  gatewayClassName: tailscale
  listeners:
    - {name: same, protocol: HTTP, port: 80, hostname: same.example.com}
    - {name: team, protocol: HTTP, port: 81, allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {team: shop}}}}}
---
kind: HTTPRoute
metadata: {name: backends}
spec:
  parentRefs: [{name: gw, port: 80}, {name: gw, sectionName: same, port: 81}, {name: another}, {name: gw, kind: Service, group: ""}]
  rules:
    - backendRefs:
        - {name: web, namespace: data, port: 80}
        - {name: api, namespace: data, port: 80}
        - {name: web, port: 8080}
        - {name: outside, port: 80}
        - {name: web, port: 3306}
---
kind: ReferenceGrant
metadata: {name: web, namespace: data}
spec:
  from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: apps}]
  to: [{group: "", kind: Service, name: web}]
---
kind: Service
metadata: {name: outside}
spec: {type: ExternalName, externalName: web.data.svc.cluster.local, ports: [{port: 80}]}
---
kind: HTTPRoute
metadata: {name: selected, namespace: shop}
spec:
  parentRefs: [{name: gw, namespace: apps}]
  rules: [{backendRefs: [{name: bucket, group: example.com, kind: Bucket}, {name: web, namespace: data, port: 80}]}]
---
kind: HTTPRoute
metadata: {name: stranger, namespace: blog}
spec:
  parentRefs: [{name: gw, namespace: apps}]
  rules: [{}]
---
kind: HTTPRoute
metadata: {name: other-host}
spec:
  parentRefs: [{name: gw}]
  hostnames: [other.example.com]
  rules: [{}]
---
kind: TCPRoute
metadata: {name: other-kind}
spec:
  parentRefs: [{name: gw}]
  rules: [{backendRefs: [{name: web, port: 3306}]}]
