kind: Gateway
metadata:
  name: a.name-that-is-far-too-long-to-be-one-label-with-its-namespace
  annotations: {tailscale.com/funnel: "true", tailscale.com/proxy-class: small, towline.dev/keep-device: "true"}
spec:
  gatewayClassName: tailscale
  addresses: [{type: IPAddress}]
  infrastructure: {annotations: {towline.dev/allow: alice@example.com}}
  listeners: [{name: https, protocol: HTTPS, port: 443}]
