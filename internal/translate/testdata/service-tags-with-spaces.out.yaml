form: Service
spec:
  device:
    hostnames:
    - apps-tracker
    tags:
    - tag:k8s
    - tag:prod
  fleet: ts-tracker-fd775c6346b6
  forward:
    hosts:
    - 10.96.0.3
    ports:
    - addresses:
      - 10.96.0.3:80
      port: 80
      protocol: TCP
  source:
    kind: Service
    name: tracker
    namespace: apps
