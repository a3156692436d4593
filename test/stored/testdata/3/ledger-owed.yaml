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
  devices.json: '{"owed":[{"id":"7","machineKey":"mkey:01","routes":["100.100.0.7/32"]}]}'
