# Serves the quickstart's app as https://portal.<tailnet>, and its /admin to one
# user only. Needs the Gateway API's CRDs, and examples/quickstart/app.yaml.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: portal
  annotations:
    tailscale.com/hostname: portal
    tailscale.com/http-redirect: "true"
spec:
  gatewayClassName: tailscale
  listeners:
    - name: https
      protocol: HTTPS
      port: 443
      tls:
        options:
          towline.dev/certificate: tailnet
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: hello
spec:
  parentRefs:
    - name: portal
  rules:
    - backendRefs:
        - name: hello
          port: 80
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: hello-admin
  annotations:
    towline.dev/allow: admin@example.com
spec:
  parentRefs:
    - name: portal
  rules:
    - matches:
        - path: {type: PathPrefix, value: /admin}
      backendRefs:
        - name: hello
          port: 80
