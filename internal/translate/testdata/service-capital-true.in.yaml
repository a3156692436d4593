# Only the exact value "true" exposes.
kind: Service
metadata:
  name: ledger
  annotations:
    tailscale.com/expose: "True"
    tailscale.com/hostname: "ledger"
spec:
  ports:
    - {name: http, port: 80}
