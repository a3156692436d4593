# A group without a target asks for nothing.
kind: Service
metadata:
  name: edge
  annotations:
    tailscale.com/proxy-group: "out"
    tailscale.com/tailnet-fdqn: "edge.example-net.ts.net"
spec:
  type: ExternalName
  externalName: placeholder
  ports:
    - {name: http, port: 80}
