apiVersion: v1
kind: ConfigMap
metadata:
  name: dnsrecords
  namespace: tailscale
data:
  records.json: '{"version":"v1alpha1","ip4":{"db.example.ts.net":["10.96.0.7"]},"ip6":{"db.example.ts.net":["fd00::7"]}}'
