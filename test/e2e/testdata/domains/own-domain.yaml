# An Ingress as it is written for cert-manager and external-dns.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: portal
  annotations:
    external-dns.alpha.kubernetes.io/hostname: portal.example.com
spec:
  ingressClassName: tailscale
  tls:
    - hosts:
        - portal.example.com
      secretName: portal-tls
  rules:
    - host: portal.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: portal
                port: {number: 80}
---
apiVersion: v1
kind: Service
metadata:
  name: portal
spec:
  selector:
    app: portal
  ports:
    - {name: http, port: 80, targetPort: 8080}
