# The longest name that a Service can have.
apiVersion: v1
kind: Service
metadata:
  name: observability-stack-long-term-storage-query-frontend-read-paths
  annotations: {tailscale.com/expose: "true", tailscale.com/hostname: long-store}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
