form: Egress
spec:
  device:
    hostnames:
    - apps-nas
    tags:
    - tag:k8s
  egress:
    fqdn: nas.example-net.ts.net
  fleet: ts-nas-9190bb0eaea1
  source:
    kind: Service
    name: nas
    namespace: apps
