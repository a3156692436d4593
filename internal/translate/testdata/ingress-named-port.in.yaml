# A port's name resolves to the Service's port, not the Pod's.
kind: Ingress
metadata:
  name: notes
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [notes]
  defaultBackend: {service: {name: notes, port: {name: ui}}}
---
kind: Service
metadata:
  name: notes
spec:
  ports:
    - {name: ui, port: 8888, targetPort: 8080}
