# The last of a repeated path wins, whether or not its rule names the host.
kind: Ingress
metadata:
  name: twice
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [twice]
  defaultBackend: {service: {name: api, port: {number: 80}}}
  rules:
    - host: "twice"
      http:
        paths:
          - {path: "/x", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
          - {path: "/", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
    - host: ""
      http:
        paths:
          - {path: "/x/", pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}
          - {path: "/v(1|2)/*", pathType: ImplementationSpecific, backend: {service: {name: api, port: {number: 80}}}}
