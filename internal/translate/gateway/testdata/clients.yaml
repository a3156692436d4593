kind: Gateway
metadata: {name: gw}
spec:
  gatewayClassName: tailscale
  allowedListeners: {namespaces: {from: Same}}
  tls:
    backend: {clientCertificateRef: {name: tls}}
    frontend:
      default: {validation: {caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}, {group: "", kind: ConfigMap, name: gone}]}}
      perPort:
        - {port: 444, tls: {}}
        - {port: 445, tls: {validation: {mode: AllowInsecureFallback, caCertificateRefs: [{group: "", kind: Secret, name: ca}]}}}
        - {port: 446, tls: {validation: {caCertificateRefs: [{group: "", kind: ConfigMap, name: ca, namespace: vault}]}}}
        - {port: 447, tls: {validation: {caCertificateRefs: [{group: "", kind: Service, name: ca}]}}}
        - {port: 448, tls: {validation: {mode: Sometimes, caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}}}
  listeners:
    - {name: plain, protocol: HTTP, port: 80}
    - {name: default, protocol: HTTPS, port: 443, hostname: a.example.com}
    - {name: stream, protocol: TLS, port: 636}
    - {name: exempt, protocol: HTTPS, port: 444}
    - {name: optional, protocol: HTTPS, port: 445}
    - {name: ungranted, protocol: HTTPS, port: 446, hostname: a.example.com}
    - {name: relayed, protocol: TLS, port: 446, tls: {mode: Passthrough}}
    - {name: kind, protocol: HTTPS, port: 447}
    - {name: mode, protocol: HTTPS, port: 448}
---
kind: ListenerSet
metadata: {name: more}
spec: {parentRef: {name: gw}, listeners: [{name: b, protocol: HTTPS, port: 443, hostname: b.example.com}]}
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
