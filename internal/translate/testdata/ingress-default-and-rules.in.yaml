# The default backend takes what no rule does, and Exact stays exact.
kind: Ingress
metadata:
  name: shop
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [shop]
  defaultBackend: {service: {name: web, port: {number: 80}}}
  rules:
    - host: ""
      http:
        paths:
          - {path: "/api/", pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}
          - {path: "/status", pathType: Exact, backend: {service: {name: api, port: {number: 80}}}}
          - {path: "/", pathType: Exact, backend: {service: {name: api, port: {number: 80}}}}
