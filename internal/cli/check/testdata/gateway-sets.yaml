apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: portal}
spec:
  gatewayClassName: tailscale
  allowedListeners: {namespaces: {from: Same}}
  tls: {frontend: {default: {validation: {caCertificateRefs: [{group: "", kind: ConfigMap, name: clients}]}}}}
  listeners: [{name: https, protocol: HTTPS, port: 443}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: api, annotations: {towline.dev/allow: "tag:ci"}}
spec:
  parentRef: {name: portal}
  listeners: [{name: web, protocol: HTTP, port: 80}, {name: raw, protocol: TCP, port: 443}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: stranger, namespace: lab}
spec:
  parentRef: {name: portal, namespace: shop}
  listeners: [{name: web, protocol: HTTP, port: 8080}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: api}
spec:
  parentRefs: [{kind: ListenerSet, name: api, sectionName: web}]
  rules:
    - filters: [{type: CORS, cors: {allowOrigins: ["https://app.example.com"], allowMethods: [GET, POST]}}]
      retry: {codes: [503], attempts: 2}
      sessionPersistence: {sessionName: cart}
      backendRefs: [{name: api, port: 80}]
    - matches: [{path: {value: /eager}}]
      retry: {attempts: 50}
      backendRefs: [{name: api, port: 80}]
