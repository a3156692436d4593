# No tls block, and Funnel switched off in so many words.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: charts
  annotations: {tailscale.com/funnel: "false"}
spec:
  ingressClassName: tailscale
  defaultBackend: {service: {name: charts, port: {number: 3000}}}
---
apiVersion: v1
kind: Service
metadata: {name: charts}
spec:
  selector: {app: web}
  ports: [{port: 3000, targetPort: 8080}]
