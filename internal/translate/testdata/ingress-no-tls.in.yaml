# Without a TLS host the name is generated. A switch that is set to "false" is no mistake.
kind: Ingress
metadata:
  name: charts
  annotations:
    tailscale.com/funnel: "false"
spec:
  ingressClassName: tailscale
  defaultBackend: {service: {name: web, port: {number: 80}}}
