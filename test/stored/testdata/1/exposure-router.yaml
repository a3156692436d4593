apiVersion: towline.dev/v1alpha1
kind: Exposure
metadata:
  name: ts-office
  namespace: tailscale
  labels:
    towline.dev/fleet: ts-office
  uid: 6f1c0f0e-0000-4000-8000-000000000001
  generation: 3
  finalizers:
  - towline.dev/cleanup
spec:
  source:
    kind: Connector
    name: office
    uid: uid-office
  fleet: ts-office
  device:
    hostnames:
    - office
    tags:
    - tag:k8s
  router:
    routes:
    - 10.1.0.0/16
    exitNode: true
status:
  observedGeneration: 3
  replicas: 1
  serving: 1
