# Serves quickstart/app.yaml at https://admin.<your tailnet>.ts.net, only to callers with a grant such as
#   {"src": ["group:admins"], "dst": ["tag:k8s"], "app": {"example.com/cap/admin": [{}]}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: admin
  annotations:
    tailscale.com/proxy-group: ingress
    towline.dev/allow: cap:example.com/cap/admin
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [admin]
  defaultBackend:
    service:
      name: hello
      port:
        name: http
