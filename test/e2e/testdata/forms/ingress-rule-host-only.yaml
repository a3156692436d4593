# Only a rule gives a name.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: recipes}
spec:
  ingressClassName: tailscale
  rules:
    - host: recipes
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: recipes, port: {number: 80}}}}
---
apiVersion: v1
kind: Service
metadata: {name: recipes}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
