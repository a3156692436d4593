# A near miss in the value, which exposes nothing.
apiVersion: v1
kind: Service
metadata:
  name: ledger
  annotations: {tailscale.com/expose: "True"}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
