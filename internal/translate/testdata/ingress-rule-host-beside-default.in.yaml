# A rule's host does not rename an Ingress that serves something under its default name.
kind: Ingress
metadata:
  name: cooking
spec:
  ingressClassName: tailscale
  defaultBackend: {service: {name: web, port: {number: 80}}}
  rules:
    - host: "recipes"
      http:
        paths:
          - {path: "/", pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}
