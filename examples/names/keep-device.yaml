# The device "ledger", and so its address, outlives this Service. The next
# object in this namespace with that hostname takes it over.
apiVersion: v1
kind: Service
metadata:
  name: ledger
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/hostname: ledger
    towline.dev/keep-device: "true"
spec:
  selector:
    app: ledger
  ports:
    - name: http
      port: 80
      targetPort: 8080
