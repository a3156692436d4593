# Two names with a backend each, and paths left empty.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: gadgets}
spec:
  ingressClassName: tailscale
  tls: [{hosts: [printer, camera]}]
  rules:
    - host: printer
      http:
        paths:
          - {path: null, pathType: ImplementationSpecific, backend: {service: {name: printer, port: {number: 80}}}}
    - host: camera
      http:
        paths:
          - {path: null, pathType: ImplementationSpecific, backend: {service: {name: camera, port: {number: 80}}}}
---
apiVersion: v1
kind: Service
metadata: {name: printer}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: camera}
spec:
  selector: {app: other}
  ports: [{name: http, port: 80, targetPort: 8080}]
