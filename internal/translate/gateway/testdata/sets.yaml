kind: Gateway
metadata: {name: gw, annotations: {towline.dev/allow: "*@example.com"}}
spec:
  gatewayClassName: tailscale
  allowedListeners: {namespaces: {from: Selector, selector: {matchExpressions: [{key: team, operator: In, values: [apps, shop, blog]}]}}}
  listeners:
    - {name: web, protocol: HTTP, port: 80, hostname: www.example.com}
    - {name: secure, protocol: HTTPS, port: 443}
---
kind: ListenerSet
metadata: {name: shop, namespace: shop, annotations: {towline.dev/allow: alice@example.com}}
spec:
  parentRef: {name: gw, namespace: apps}
  listeners:
    - {name: web, protocol: HTTP, port: 80, hostname: shop.example.com}
    - {name: taken, protocol: HTTP, port: 80, hostname: www.example.com}
    - {name: raw, protocol: TCP, port: 80}
    - {name: own, protocol: HTTPS, port: 443, hostname: shop.example.com, tls: {certificateRefs: [{name: tls}]}}
    - {name: ungranted, protocol: HTTPS, port: 443, hostname: pay.example.com, tls: {certificateRefs: [{name: tls, namespace: vault}]}}
    - {name: db, protocol: TCP, port: 5432}
---
# The tenant blog may not use the Gateway's tag.
kind: ListenerSet
metadata: {name: blog, namespace: blog}
spec:
  parentRef: {name: gw, namespace: apps}
  listeners:
    - {name: web, protocol: HTTP, port: 80, hostname: blog.example.com}
    - {name: late, protocol: HTTPS, port: 443, hostname: pay.example.com, tls: {certificateRefs: [{name: tls}]}}
    - {name: granted, protocol: HTTPS, port: 443, hostname: blog.example.com, tls: {certificateRefs: [{name: tls, namespace: vault}]}}
    - {name: ssh, protocol: TCP, port: 22}
---
kind: ListenerSet
metadata: {name: admin}
spec: {parentRef: {name: gw}, listeners: [{name: ssh, protocol: TCP, port: 22}]}
---
kind: ListenerSet
metadata: {name: stranger, namespace: other}
spec: {parentRef: {name: gw, namespace: apps}, listeners: [{name: web, protocol: HTTPS, port: 443, hostname: other.example.com}]}
---
kind: ReferenceGrant
metadata: {name: tls, namespace: vault}
spec:
  from:
    - {group: gateway.networking.k8s.io, kind: Gateway, namespace: apps}
    - {group: gateway.networking.k8s.io, kind: Gateway, namespace: shop}
    - {group: gateway.networking.k8s.io, kind: ListenerSet, namespace: blog}
  to: [{group: "", kind: Secret}]
---
kind: HTTPRoute
metadata: {name: shop, namespace: shop}
spec:
  parentRefs: [{kind: ListenerSet, name: shop, sectionName: web}, {name: gw, namespace: apps}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
kind: HTTPRoute
metadata: {name: home}
spec:
  parentRefs: [{name: gw}, {kind: ListenerSet, name: shop, namespace: shop}, {kind: ListenerSet, name: stranger, namespace: other}]
  rules: [{backendRefs: [{name: api, port: 80}]}]
