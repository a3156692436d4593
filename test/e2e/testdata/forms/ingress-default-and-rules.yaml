# A default backend beside a rule for any host.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  ingressClassName: tailscale
  tls: [{hosts: [shop]}]
  defaultBackend: {service: {name: shop, port: {number: 80}}}
  rules:
    - host: ""
      http:
        paths:
          - {path: /api, pathType: Prefix, backend: {service: {name: shop-api, port: {number: 80}}}}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: shop-api}
spec:
  selector: {app: other}
  ports: [{name: http, port: 80, targetPort: 8080}]
