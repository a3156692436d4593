form: Service
spec:
  device:
    hostnames:
    - admin-ui
    keep: true
    tags:
    - tag:k8s
  fleet: ts-admin-5f8a0335f68e
  forward:
    hosts:
    - 10.96.0.3
    ports:
    - addresses:
      - 10.96.0.3:80
      port: 80
      protocol: TCP
    proxyProtocol: true
  source:
    kind: Service
    name: admin
    namespace: apps
