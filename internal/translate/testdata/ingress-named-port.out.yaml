form: Ingress
spec:
  device:
    hostnames:
    - notes
    tags:
    - tag:k8s
  fleet: ts-notes-d5c51f835373
  http:
    routes:
    - backend:
        addresses:
        - 10.96.0.3:8888
        port: 8888
        service: notes
      path: /
  source:
    kind: Ingress
    name: notes
    namespace: apps
