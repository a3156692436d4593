# Serves quickstart/app.yaml at https://hello-public.<tailnet domain>, to the
# tailnet AND TO THE INTERNET. Without the funnel annotation it is private.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: hello-public
  annotations:
    tailscale.com/funnel: "true"
spec:
  ingressClassName: tailscale
  tls:
    - hosts:
        - hello-public
  defaultBackend:
    service:
      name: hello
      port:
        name: http
