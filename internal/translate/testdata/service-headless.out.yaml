form: Service
spec:
  device:
    hostnames:
    - store
    tags:
    - tag:k8s
  fleet: ts-store-9be03ca44cde
  forward:
    ports:
    - addresses:
      - 10.244.1.9:8080
      - 10.244.1.10:8080
      port: 10901
      protocol: TCP
  source:
    kind: Service
    name: store
    namespace: apps
