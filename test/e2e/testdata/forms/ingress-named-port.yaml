# The backend's port is given by name.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: notes}
spec:
  ingressClassName: tailscale
  tls: [{hosts: [notes]}]
  defaultBackend: {service: {name: notes, port: {name: web}}}
---
apiVersion: v1
kind: Service
metadata: {name: notes}
spec:
  selector: {app: web}
  ports: [{name: web, port: 8888, targetPort: 8080}]
