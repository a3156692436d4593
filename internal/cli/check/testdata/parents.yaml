# Routes that miss their Gateway by a letter and by a namespace, and one for a Gateway elsewhere.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: portal, namespace: shop}
spec: {gatewayClassName: tailscale, listeners: [{name: http, protocol: HTTP, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: typo, namespace: shop}
spec: {parentRefs: [{name: protal}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: away, namespace: blog}
spec: {parentRefs: [{name: portal}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: other, namespace: shop}
spec: {parentRefs: [{name: internet}]}
