kind: Gateway
metadata: {name: gw, finalizers: [tailscale.com/finalizer]}
spec:
  gatewayClassName: envoy
  listeners: [{name: http, protocol: HTTP, port: 80}]
