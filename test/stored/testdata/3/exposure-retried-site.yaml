apiVersion: towline.dev/v1alpha1
kind: Exposure
metadata:
  name: shared.api
  namespace: tailscale
  labels:
    towline.dev/fleet: api
  uid: 6f1c0f0e-0000-4000-8000-000000000001
  generation: 3
  finalizers:
  - towline.dev/cleanup
spec:
  source:
    kind: ProxyGroup
    name: api
    uid: uid-api
  fleet: api
  shared:
    hostname: api
    tags:
    - tag:k8s
    exclusive: true
  http:
    apiServer: Impersonate
    retryCertificate: 6b86b273
status:
  observedGeneration: 3
  replicas: 2
  problem:
    reason: Starting
    message: waiting for a replica
    severity: Waiting
