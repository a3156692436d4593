apiVersion: towline.dev/v1alpha1
kind: Exposure
metadata:
  name: ts-portal
  namespace: tailscale
  labels:
    towline.dev/fleet: ts-portal
  uid: 6f1c0f0e-0000-4000-8000-000000000001
  generation: 3
spec:
  source:
    kind: Gateway
    namespace: shop
    name: portal
  fleet: ts-portal
  device:
    hostnames:
    - portal
  http:
    site:
      listeners:
      - protocol: HTTPS
        port: 443
        guard: n1
        rules:
        - guard: n2
          filters:
            cors:
              origins:
              - https://*.example.com
              methods:
              - PUT
              headers:
              - x-order
              exposeHeaders:
              - x-total
              credentials: true
              maxAge: 5
          targets:
          - weight: 1
            backendName: b1
          retry:
            codes:
            - 503
            attempts: 2
            backoff: 25ms
          session:
            name: cart
            salt: 0123456789abcdef0123
            lifetime: 1h0m0s
            permanent: true
        - session:
            name: x-session
            header: true
      backends:
        b1:
          service: web
          port: 443
          addresses:
          - 10.96.0.7:443
          tls:
            serverName: web.example.com
            certificate:
              namespace: shop
              name: portal-client
      newerGuards:
        n1:
          clients:
            optional: true
            authorities: |
              -----BEGIN CERTIFICATE-----
              MIIBOjCB7aADAgECAhQ7raUSgQLb6p+fyVX67kGUkPVlAjAFBgMrZXAwEjEQMA4G
              A1UEAwwHY2xpZW50czAgFw0yNzAxMDEwNjQxMTZaGA8yMTI2MTIwODA2NDExNlow
              EjEQMA4GA1UEAwwHY2xpZW50czAqMAUGAytlcAMhANjW4v3zEjK0W52lgQymv7Vd
              KBs8TkUPRWv2GdDLgFV2o1MwUTAdBgNVHQ4EFgQULIbH88tm8fciV0cb9s/hq+yo
              X9kwHwYDVR0jBBgwFoAULIbH88tm8fciV0cb9s/hq+yoX9kwDwYDVR0TAQH/BAUw
              AwEB/zAFBgMrZXADQQATLvakWVY9BAbd/ybILCGQPzeVc8FCmB5rb4l2fev+7URz
              wdAezMU1cN1dnIWLErKsJAkjpDBKPLzrf7I3BWQL
              -----END CERTIFICATE-----
        n2: {}
status:
  observedGeneration: 3
  replicas: 1
  serving: 1
