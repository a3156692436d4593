# Only the first host is served. The second is warned about, and never reaches the first
# one's backend.
kind: Ingress
metadata:
  name: gadgets
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [printer, camera]
  rules:
    - host: "printer"
      http:
        paths:
          - {path: "", pathType: ImplementationSpecific, backend: {service: {name: web, port: {number: 80}}}}
    - host: "camera"
      http:
        paths:
          - {path: "", pathType: ImplementationSpecific, backend: {service: {name: api, port: {number: 80}}}}
