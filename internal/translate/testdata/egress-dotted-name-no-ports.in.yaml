# Case and the final dot do not matter, and a device of its own needs no ports.
kind: Service
metadata:
  name: nas
  annotations:
    tailscale.com/tailnet-fqdn: "NAS.example-net.ts.net."
spec:
  type: ExternalName
  externalName: placeholder
