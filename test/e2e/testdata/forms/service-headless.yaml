# No cluster IP, and a port that differs from the Pods'.
apiVersion: v1
kind: Service
metadata:
  name: store
  annotations: {tailscale.com/expose: "true", tailscale.com/hostname: store}
spec:
  clusterIP: None
  selector: {app: web}
  ports: [{name: grpc, port: 10901, targetPort: 8080}]
