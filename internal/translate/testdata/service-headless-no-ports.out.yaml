form: Service
spec:
  device:
    hostnames:
    - apps-peers
    tags:
    - tag:k8s
  fleet: ts-peers-7fbb7ce675bd
  forward:
    hosts:
    - 10.244.1.9
    - 10.244.1.10
  source:
    kind: Service
    name: peers
    namespace: apps
