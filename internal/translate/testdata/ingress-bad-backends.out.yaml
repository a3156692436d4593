findings:
- about: Warning InvalidIngressBackend spec.rules[0].http.paths[1].backend
  message: 'path "/app/admin" is not served: there is no Service "login" in namespace
    "apps": create it, or correct the name'
- about: Warning InvalidIngressBackend spec.rules[0].http.paths[2].backend
  message: 'path "/application" is not served: the Service "api" has no TCP port 81:
    add it to the Service''s spec.ports, or use one of 80 ("http")'
- about: Warning InvalidIngressBackend spec.rules[0].http.paths[3].backend
  message: 'path "/ext" is not served: externalName "placeholder" of Service "outside"
    has no address that a proxy may dial: correct spec.externalName'
- about: Warning InvalidIngressBackend spec.rules[0].http.paths[4].backend
  message: 'path "/bucket" is not served: the backend is not a Service: set backend.service'
form: Ingress
spec:
  device:
    hostnames:
    - apps-mixed-ingress
    tags:
    - tag:k8s
  fleet: ts-mixed-70b8bbede0df
  http:
    site:
      backends:
        b1:
          down: true
          service: login
        b2:
          addresses:
          - 10.96.0.1:80
          endpoints:
          - 10.244.0.9:8080
          port: 80
          service: web
      listeners:
      - port: 443
        protocol: HTTPS
        rules:
        - match:
            path: /app/admin
          targets:
          - backendName: b1
            weight: 1
        - match:
            path: /app
          targets:
          - backendName: b2
            weight: 1
  source:
    kind: Ingress
    name: mixed
    namespace: apps
