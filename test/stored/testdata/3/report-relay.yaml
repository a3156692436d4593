apiVersion: v1
kind: ConfigMap
metadata:
  name: edge-0-report
  namespace: tailscale
  labels:
    tailscale.com/managed: 'true'
    tailscale.com/parent-resource: edge
    tailscale.com/parent-resource-type: proxygroup
    towline.dev/fleet: edge
    towline.dev/part: report
data:
  report.json: '{"podUID":"uid-pod","device":{"id":"n1","homeRelay":999}}'
