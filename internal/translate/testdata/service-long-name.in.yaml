# The fleet's name fits, however long the Service's is.
kind: Service
metadata:
  name: observability-stack-long-term-storage-query-frontend-read-paths
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/hostname: "long-store"
spec:
  ports:
    - {name: http, port: 80}
