apiVersion: towline.dev/v1alpha1
kind: Exposure
metadata:
  name: ts-apps
  namespace: tailscale
  labels:
    towline.dev/fleet: ts-apps
  uid: 6f1c0f0e-0000-4000-8000-000000000001
  generation: 3
  finalizers:
  - towline.dev/cleanup
spec:
  source:
    kind: Connector
    name: apps
    uid: uid-apps
  fleet: ts-apps
  device:
    hostnames:
    - apps
    tags:
    - tag:k8s
  router:
    appConnector: true
status:
  observedGeneration: 3
  replicas: 1
  serving: 1
