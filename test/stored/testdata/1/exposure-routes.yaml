apiVersion: towline.dev/v1alpha1
kind: Exposure
metadata:
  name: shared.shop
  namespace: tailscale
  labels:
    towline.dev/fleet: edge
  uid: 6f1c0f0e-0000-4000-8000-000000000001
  generation: 3
  finalizers:
  - towline.dev/cleanup
spec:
  source:
    kind: Ingress
    namespace: shop
    name: web
    uid: uid-web
  fleet: edge
  tailnet: second
  shared:
    hostname: shop
    address: 100.101.0.10
    tags:
    - tag:shop
  http:
    routes:
    - path: /
      backend:
        service: web
        port: 80
        addresses:
        - 10.96.0.5:80
    - host: shop.example.ts.net
      path: /api
      exact: true
      backend:
        service: api
        port: 443
        addresses:
        - '[fd00::5]:443'
        protocol: HTTPS
        down: true
    plain: Redirect
    tlsSecrets:
    - shop-tls
status:
  observedGeneration: 3
  fqdn: shop.example.ts.net
  addresses:
  - 100.101.0.10
  routed: true
  certificates:
  - secret: shop.example.ts.net
    hash: 719d522f66b6
    issuer: edge-0
    notBefore: '2027-01-02T03:04:05Z'
  replicas: 2
  serving: 1
  published: true
  certificateExpiry: '2027-03-25T00:00:00Z'
  problem:
    reason: InvalidTLSSecret
    message: the Secret does not exist
    severity: Notice
