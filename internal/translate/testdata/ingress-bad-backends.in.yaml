# A broken path below a working one answers 503 rather than falling through. Other broken
# paths are left out.
kind: Ingress
metadata:
  name: mixed
spec:
  ingressClassName: tailscale
  rules:
    - host: ""
      http:
        paths:
          - {path: "/app", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
          - {path: "/app/admin", pathType: Prefix, backend: {service: {name: login, port: {number: 80}}}}
          - {path: "/application", pathType: Prefix, backend: {service: {name: api, port: {number: 81}}}}
          - {path: "/ext", pathType: Prefix, backend: {service: {name: outside, port: {number: 80}}}}
          - {path: "/bucket", pathType: Prefix, backend: {resource: {kind: Bucket, name: b}}}
---
kind: Service
metadata:
  name: outside
spec:
  type: ExternalName
  externalName: placeholder
  ports:
    - {name: http, port: 80}
