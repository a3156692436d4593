# An Ingress takes its group's tailnet, and that tailnet's suffix. Funnel stays off.
kind: Ingress
metadata:
  name: shop
  annotations:
    tailscale.com/proxy-group: "far"
    tailscale.com/http-endpoint: "enabled"
    tailscale.com/http-redirect: "true"
    tailscale.com/funnel: "true"
    tailscale.com/tags: "tag:prod,tag:k8s"
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [Shop]
  rules:
    - host: "shop.partner.example.org"
      http:
        paths:
          - {path: "/", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
    - host: "shop.example-net.ts.net"
      http:
        paths:
          - {path: "/x", pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}
