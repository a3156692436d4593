kind: Gateway
metadata: {name: gw}
spec:
  gatewayClassName: tailscale
  listeners:
    - {name: own, protocol: HTTPS, port: 443, tls: {options: {towline.dev/certificate: tailnet}}}
    - {name: secret, protocol: HTTPS, port: 443, hostname: a.example.com, tls: {certificateRefs: [{name: tls, namespace: certs}]}}
    - {name: other-name, protocol: HTTPS, port: 444, hostname: a.example.org, tls: {certificateRefs: [{name: tls}]}}
    - {name: broken-since, protocol: HTTPS, port: 445, tls: {certificateRefs: [{name: stale}]}}
    - {name: absent, protocol: HTTPS, port: 446, tls: {certificateRefs: [{name: absent}]}}
    - {name: ungranted, protocol: HTTPS, port: 447, tls: {certificateRefs: [{name: stale, namespace: data}]}}
    - {name: option, protocol: HTTPS, port: 448, tls: {options: {example.com/min-version: "1.3"}}}
    - {name: mutual, protocol: HTTPS, port: 449}
    - {name: http, protocol: HTTP, port: 80}
    - {name: tcp, protocol: TCP, port: 80}
    - {name: udp, protocol: UDP, port: 80, allowedRoutes: {kinds: [{kind: UDPRoute}, {kind: HTTPRoute}]}}
    - {name: opened, protocol: HTTPS, port: 8443, hostname: b.example.com}
    - {name: unopened, protocol: TLS, port: 8443, hostname: b.example.com, tls: {mode: Passthrough}}
    - {name: sctp, protocol: SCTP, port: 9}
  tls:
    frontend:
      default: {}
      perPort: [{port: 449, tls: {validation: {caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}}}]
---
kind: ReferenceGrant
metadata: {name: all, namespace: certs}
spec:
  from: [{group: gateway.networking.k8s.io, kind: Gateway, namespace: apps}]
  to: [{group: "", kind: Secret}]
