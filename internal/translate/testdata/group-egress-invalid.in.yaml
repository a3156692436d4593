# A range, the wrong type of Service, no ports and no such group.
kind: Service
metadata:
  name: edge
  annotations:
    tailscale.com/tailnet-ip: "10.1.0.0/16"
    tailscale.com/proxy-group: "outbound"
spec:
  type: ClusterIP
