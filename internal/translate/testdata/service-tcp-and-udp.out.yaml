findings:
- about: Warning UnsupportedProtocol spec.ports[3].protocol
  message: 'port 2905 is not forwarded, because its protocol is "SCTP": use TCP or
    UDP'
form: Service
spec:
  device:
    hostnames:
    - resolver
    tags:
    - tag:k8s
  fleet: ts-resolver-68ba47f01401
  forward:
    hosts:
    - 10.96.0.3
    ports:
    - addresses:
      - 10.96.0.3:53
      port: 53
      protocol: UDP
    - addresses:
      - 10.96.0.3:53
      port: 53
      protocol: TCP
    - addresses:
      - 10.96.0.3:8080
      port: 8080
      protocol: TCP
  source:
    kind: Service
    name: resolver
    namespace: apps
