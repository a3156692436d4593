# A host in the user's own domain names the device by its first label, and brings its
# certificate.
kind: Ingress
metadata:
  name: portal
  annotations:
    external-dns.alpha.kubernetes.io/hostname: "portal.example.com"
spec:
  ingressClassName: tailscale
  tls:
    - {hosts: [portal.example.com], secretName: portal-tls}
  rules:
    - host: "portal.example.com"
      http:
        paths:
          - {path: "/", pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
