apiVersion: towline.dev/v1alpha1
kind: Exposure
metadata:
  name: ts-db
  namespace: tailscale
  labels:
    towline.dev/fleet: ts-db
  uid: 6f1c0f0e-0000-4000-8000-000000000001
  generation: 3
  finalizers:
  - towline.dev/cleanup
spec:
  source:
    kind: Service
    namespace: shop
    name: db
    uid: uid-db
  fleet: ts-db
  device:
    hostnames:
    - db
    tags:
    - tag:k8s
  forward:
    ports:
    - protocol: TCP
      port: 5432
      addresses:
      - 10.96.0.7:5432
    hosts:
    - 10.96.0.7
    proxyProtocol: true
    down: true
status:
  observedGeneration: 3
  replicas: 1
  serving: 1
  problem:
    reason: NoEndpoints
    message: no endpoint is ready
