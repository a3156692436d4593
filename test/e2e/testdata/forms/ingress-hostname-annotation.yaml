# The annotation that names a Service, put on an Ingress.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: board
  annotations: {tailscale.com/hostname: team-board}
spec:
  ingressClassName: tailscale
  rules:
    - http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: board, port: {name: http}}}}
---
apiVersion: v1
kind: Service
metadata: {name: board}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
