# Egress through a group has no identity of its own.
kind: Service
metadata:
  name: edge
  annotations:
    tailscale.com/tailnet-fqdn: "edge.example-net.ts.net"
    tailscale.com/proxy-group: "out"
spec:
  type: ExternalName
  externalName: placeholder
  ports:
    - {name: https, port: 443}
    - {name: dns-tcp, port: 53, protocol: TCP}
    - {name: dns-udp, port: 53, protocol: UDP}
