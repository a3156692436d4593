# The error names the Service that is awaited.
kind: Ingress
metadata:
  name: early
spec:
  ingressClassName: tailscale
  defaultBackend: {service: {name: later, port: {number: 80}}}
