kind: Gateway
metadata: {name: gw}
spec:
  gatewayClassName: tailscale
  tls: {backend: {clientCertificateRef: {name: tls, namespace: vault}}}
  listeners: [{name: plain, protocol: HTTP, port: 80}]
---
kind: BackendTLSPolicy
metadata: {name: api}
spec:
  targetRefs: [{group: "", kind: Service, name: api}]
  validation: {hostname: api.example.com, wellKnownCACertificates: System}
---
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs: [{name: gw, sectionName: plain}]
  rules: [{backendRefs: [{name: api, port: 443}, {name: web, port: 80}]}]
