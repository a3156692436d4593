apiVersion: towline.dev/v1alpha1
kind: Exposure
metadata:
  name: ts-dns
  namespace: tailscale
  labels:
    towline.dev/fleet: ts-dns
  uid: 6f1c0f0e-0000-4000-8000-000000000001
  generation: 3
  finalizers:
  - towline.dev/cleanup
spec:
  source:
    kind: Service
    namespace: shop
    name: dns
    uid: uid-dns
  fleet: ts-dns
  device:
    hostnames:
    - shop-dns
    tags:
    - tag:k8s
  egress:
    fqdn: dns.example.ts.net
    ports:
    - protocol: UDP
      port: 53
status:
  observedGeneration: 2
  replicas: 1
  serving: 1
