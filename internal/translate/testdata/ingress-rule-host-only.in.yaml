# A rule's host names an Ingress that would otherwise serve nothing.
kind: Ingress
metadata:
  name: cooking
spec:
  ingressClassName: tailscale
  rules:
    - host: "recipes"
      http:
        paths:
          - {path: "/", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
