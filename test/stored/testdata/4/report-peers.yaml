apiVersion: v1
kind: ConfigMap
metadata:
  name: ts-hosts-0a1b2c3d4e5f-0-report
  namespace: tailscale
data:
  report.json: '{"podUID":"uid-pod","schema":4,"device":{},"exposures":{"ts-hosts":{"rev":"0a1b2c3d","peers":["db-1.example.ts.net"]}}}'
