findings:
- about: Warning IgnoredAnnotation metadata.annotations[tailscale.com/proxy-class]
  message: 'annotation tailscale.com/proxy-class has no effect here: set spec.proxyClass
    on the ProxyGroup or Connector instead'
form: GroupService
spec:
  fleet: in
  forward:
    down: true
    ports:
    - addresses:
      - '[fd00:96::7]:80'
      port: 80
      protocol: TCP
  shared:
    hostname: apps-queue
    tags:
    - tag:k8s
  source:
    kind: Service
    name: queue
    namespace: apps
