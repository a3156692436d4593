# A rule with a host and nothing else leaves no backend.
kind: Ingress
metadata:
  name: bare
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [bare]
  rules:
    - host: "bare"
