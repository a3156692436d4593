form: GroupEgress
spec:
  egress:
    fqdn: edge.example-net.ts.net
    ports:
    - name: https
      port: 443
      protocol: TCP
    - name: dns-tcp
      port: 53
      protocol: TCP
    - name: dns-udp
      port: 53
      protocol: UDP
  fleet: out
  source:
    kind: Service
    name: edge
    namespace: apps
