# Serves quickstart/app.yaml at https://hello-web.<tailnet domain>, from a device of its own.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: hello-web
  annotations:
    tailscale.com/http-redirect: "true"
spec:
  ingressClassName: tailscale
  tls:
    - hosts:
        - hello-web
  defaultBackend:
    service:
      name: hello
      port:
        name: http
