apiVersion: towline.dev/v1alpha1
kind: Exposure
metadata:
  name: ts-orders
  namespace: tailscale
  labels:
    towline.dev/fleet: ts-orders
  uid: 6f1c0f0e-0000-4000-8000-000000000001
  generation: 3
spec:
  source:
    kind: Ingress
    namespace: shop
    name: orders
  fleet: ts-orders
  device:
    hostnames:
    - orders
  http:
    funnel: true
    site:
      listeners:
      - protocol: HTTPS
        port: 443
        guard: n1
      newerGuards:
        n1:
          rate:
            requests: 5
            period: 1s
          maxBodySize: 1024
          funnelPaths:
            prefixes:
            - /hooks
          funnelRate:
            requests: 9000
            period: 10s
          userHeaders:
          - X-WEBAUTH-USER
          signedFor:
          - kind: Ingress
            namespace: shop
            name: orders
          authenticators:
          - backend:
              service: login
              namespace: auth
              port: 4180
              addresses:
              - 10.96.0.9:4180
            url: http://login.auth.svc:4180/oauth2/auth
            signIn: https://$host/oauth2/start
            headers:
            - X-Auth-Request-User
            skip:
              prefixes:
              - /oauth2
status:
  observedGeneration: 3
  replicas: 1
  serving: 1
  signingKeys:
    secret: signing.8a741fcabb6f59828d99
    hash: 'f7ebcb535f12'
    publishedFor:
    - kind: Ingress
      namespace: shop
      name: orders
