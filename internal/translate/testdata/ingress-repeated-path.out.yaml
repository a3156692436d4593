findings:
- about: Warning PathMatchedLiterally spec.rules[1].http.paths[1].path
  message: 'path "/v(1|2)/*" is matched literally, not as a pattern: write a plain
    prefix, which also matches everything below it'
- about: Warning PathRepeated spec.rules[0].http.paths[0].backend
  message: 'path "/x" is listed again with another backend, and the last one wins:
    remove spec.rules[0].http.paths[0]'
form: Ingress
spec:
  device:
    hostnames:
    - twice
    tags:
    - tag:k8s
  fleet: ts-twice-36e21768791a
  http:
    routes:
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
      path: /v(1|2)/*
    - backend:
        addresses:
        - 10.96.0.2:80
        port: 80
        service: api
      path: /x
  source:
    kind: Ingress
    name: twice
    namespace: apps
