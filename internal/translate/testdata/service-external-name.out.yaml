findings:
- about: Warning IgnoredAnnotation metadata.annotations[tailscale.com/tailnet-ip]
  message: 'annotation tailscale.com/tailnet-ip has no effect here: it is for a Service
    that leads to the tailnet and is not itself exposed on it, so move it to an ExternalName
    Service of its own'
form: Service
spec:
  device:
    hostnames:
    - apps-db
    tags:
    - tag:k8s
  fleet: ts-db-41e7c7e0a4dd
  forward:
    hosts:
    - db.example.com
  source:
    kind: Service
    name: db
    namespace: apps
