# The full MagicDNS name is the site's own; the same label in another domain is not.
kind: Ingress
metadata:
  name: orders
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [orders]
  rules:
    - host: "orders.example-net.ts.net"
      http:
        paths:
          - {path: "/", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
    - host: "orders.example.com"
      http:
        paths:
          - {path: "/other", pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}
