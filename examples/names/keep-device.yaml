# The device "books", and so its address, outlives this Service. The next
# object in this namespace with that hostname takes it over.
apiVersion: v1
kind: Service
metadata:
  name: books
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/hostname: books
    towline.dev/keep-device: "true"
spec:
  selector:
    app: books
  ports:
    - name: http
      port: 80
      targetPort: 8080
