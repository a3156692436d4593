form: Ingress
spec:
  device:
    hostnames:
    - apps-charts-ingress
    tags:
    - tag:k8s
  fleet: ts-charts-1dc4d55ed916
  http:
    routes:
    - backend:
        addresses:
        - 10.96.0.1:80
        port: 80
        service: web
      path: /
  source:
    kind: Ingress
    name: charts
    namespace: apps
