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
  report.json: '{"podUID":"uid-pod","device":{"running":true,"id":"n1","fqdn":"edge-0.example.ts.net","addresses":["100.64.0.1","fd7a:115c:a1e0::1"],"staticEndpoints":["192.0.2.1:31000"],"relayEndpoints":["192.0.2.2:41641"],"problem":{"reason":"LoggedOut","message":"the
    key expired"}},"draining":true,"exposures":{"shared.shop":{"rev":"d46ea7fc","serving":true,"certExpiry":"2027-03-25T00:00:00Z","nextOrder":"2027-01-02T03:04:05Z","problem":{"reason":"RateLimited","message":"wait","severity":"Notice"}}}}'
