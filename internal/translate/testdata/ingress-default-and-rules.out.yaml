form: Ingress
spec:
  device:
    hostnames:
    - shop
    tags:
    - tag:k8s
  fleet: ts-shop-4d81c327c3cd
  http:
    routes:
    - backend:
        addresses:
        - 10.96.0.2:80
        port: 80
        service: api
      exact: true
      path: /
    - backend:
        addresses:
        - 10.96.0.1:80
        port: 80
        service: web
      path: /
    - backend:
        addresses:
        - 10.96.0.2:80
        port: 80
        service: api
      path: /api
    - backend:
        addresses:
        - 10.96.0.2:80
        port: 80
        service: api
      exact: true
      path: /status
  source:
    kind: Ingress
    name: shop
    namespace: apps
