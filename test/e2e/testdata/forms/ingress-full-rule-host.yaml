# The rule spells out the name that the TLS host abbreviates.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: orders}
spec:
  ingressClassName: tailscale
  tls: [{hosts: [orders]}]
  rules:
    - host: orders.example-net.ts.net
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: orders, port: {number: 80}}}}
---
apiVersion: v1
kind: Service
metadata: {name: orders}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
