apiVersion: towline.dev/v1alpha1
kind: Exposure
metadata:
  name: shared.login
  namespace: tailscale
  labels:
    towline.dev/fleet: sso
  uid: 6f1c0f0e-0000-4000-8000-000000000001
  generation: 3
  finalizers:
  - towline.dev/cleanup
spec:
  source:
    kind: ProxyGroup
    name: sso
    uid: uid-sso
  fleet: sso
  shared:
    hostname: login
    tags:
    - tag:k8s
    exclusive: true
  http:
    issuer:
      clients:
      - id: wiki.shop
        uid: uid-wiki
        redirectURIs:
        - https://wiki.example.ts.net/callback
        allow:
          users:
          - alice@example.com
          groups:
          - staff
status:
  observedGeneration: 3
  replicas: 2
  serving: 2
