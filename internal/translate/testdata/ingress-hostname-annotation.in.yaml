# The hostname annotation does not name an Ingress.
kind: Ingress
metadata:
  name: board
  annotations:
    tailscale.com/hostname: "team-board"
spec:
  ingressClassName: tailscale
  rules:
    - host: ""
      http:
        paths:
          - {path: "/", pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
