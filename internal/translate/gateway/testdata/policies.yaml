kind: Gateway
metadata: {name: gw}
spec:
  gatewayClassName: tailscale
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs: [{name: gw}]
  rules:
    - {matches: [{path: {value: /port}}], backendRefs: [{name: web, port: 443}]}
    - {matches: [{path: {value: /whole}}], backendRefs: [{name: web, port: 80}]}
    - {matches: [{path: {value: /closed}}], backendRefs: [{name: api, port: 443}]}
    - {matches: [{path: {value: /clear}}], backendRefs: [{name: api, port: 80}]}
---
kind: BackendTLSPolicy
metadata: {name: whole}
spec:
  targetRefs: [{group: "", kind: Service, name: web}]
  validation: {hostname: web.internal, wellKnownCACertificates: System}
---
kind: BackendTLSPolicy
metadata: {name: port}
spec:
  targetRefs: [{group: "", kind: Service, name: web, sectionName: https}]
  validation:
    hostname: web.internal
    caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}, {group: "", kind: Secret, name: ca}, {group: example.com, kind: Bundle, name: ca}]
    subjectAltNames: [{type: URI, uri: "spiffe://example.com/web"}, {type: Hostname, hostname: web.example.com}]
---
kind: BackendTLSPolicy
metadata: {name: a-rival}
spec:
  targetRefs: [{group: "", kind: Service, name: web}]
  validation: {hostname: rival.internal, wellKnownCACertificates: System}
---
kind: BackendTLSPolicy
metadata: {name: no-authority}
spec:
  targetRefs: [{group: "", kind: Service, name: api, sectionName: https}]
  validation: {hostname: api.internal, caCertificateRefs: [{group: "", kind: ConfigMap, name: absent}]}
---
kind: BackendTLSPolicy
metadata: {name: no-port}
spec:
  targetRefs: [{group: "", kind: Service, name: api, sectionName: tls}]
  validation: {hostname: api.internal, wellKnownCACertificates: System}
