apiVersion: v1
kind: ConfigMap
metadata:
  name: edge-0-report
  namespace: tailscale
data:
  report.json: '{"podUID":"uid-pod","schema":4,"device":{"uplinkLost":true},"exposures":{"shared.shop":{"rev":"0a1b2c3d","failing":{"backend":{"namespace":"shop","service":"api","protocol":"TCP","port":80},"cause":"Refused","partly":true,"others":1,"total":true}}}}'
