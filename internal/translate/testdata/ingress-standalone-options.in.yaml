# Every switch of a standalone Ingress.
kind: Ingress
metadata:
  name: public
  annotations:
    tailscale.com/funnel: "true"
    tailscale.com/http-redirect: "true"
    tailscale.com/experimental-forward-cluster-traffic-via-ingress: "true"
    towline.dev/keep-device: "true"
    tailscale.com/proxy-class: "small"
    tailscale.com/tags: "tag:prod"
    tailscale.com/http-endpoint: "enabled"
spec:
  ingressClassName: tailscale
  defaultBackend: {service: {name: web, port: {number: 80}}}
