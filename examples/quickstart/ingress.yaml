# Serves the app at https://hello.<your tailnet>.ts.net, or on Headscale at https://hello.<your zone>.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: hello
  annotations:
    tailscale.com/proxy-group: ingress
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [hello]
  defaultBackend:
    service:
      name: hello
      port:
        number: 80
