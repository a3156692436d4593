apiVersion: towline.dev/v1alpha1
kind: Exposure
metadata:
  name: ts-blog
  namespace: tailscale
  labels:
    towline.dev/fleet: ts-blog
  uid: 6f1c0f0e-0000-4000-8000-000000000001
  generation: 3
  finalizers:
  - towline.dev/cleanup
spec:
  source:
    kind: Ingress
    namespace: blog
    name: blog
    uid: uid-blog
  fleet: ts-blog
  device:
    hostnames:
    - blog
    tags:
    - tag:k8s
    proxyClass: small
    keep: true
  http:
    routes:
    - path: /
      backend:
        service: blog
        port: 80
        addresses:
        - 10.96.0.6:80
        protocol: H2C
    plain: Serve
    funnel: true
    onPodIP: true
status:
  observedGeneration: 3
  fqdn: blog.example.ts.net
  devices:
  - fqdn: blog.example.ts.net
    addresses:
    - 100.64.0.2
  replicas: 1
  serving: 1
