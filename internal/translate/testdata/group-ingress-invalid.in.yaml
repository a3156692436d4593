# All faults are reported at once.
kind: Ingress
metadata:
  name: shop
  annotations:
    tailscale.com/proxy-group: "out"
    tailscale.com/tags: "k8s"
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [a, b]
  defaultBackend: {service: {name: web, port: {number: 80}}}
