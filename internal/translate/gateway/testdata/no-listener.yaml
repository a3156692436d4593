kind: Gateway
metadata: {name: gw}
spec:
  gatewayClassName: tailscale
  listeners:
    - {name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: absent}]}}
