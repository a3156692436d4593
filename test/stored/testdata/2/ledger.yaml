apiVersion: v1
kind: ConfigMap
metadata:
  name: edge-devices
  namespace: tailscale
  labels:
    tailscale.com/managed: 'true'
    tailscale.com/parent-resource: edge
    tailscale.com/parent-resource-type: proxygroup
    towline.dev/fleet: edge
    towline.dev/part: ledger
data:
  devices.json: '{"adopted":{"devices":{"n1":{"hostname":"edge-0","tags":["tag:k8s"],"retag":true}},"served":[{"kind":"Ingress","namespace":"shop","name":"web","uid":"uid-web"}],"recorder":"0a1b2c3d4e5f"}}'
