# A default hostname that is too long is refused.
kind: Service
metadata:
  name: observability-stack-long-term-storage-query-frontend-read-paths
  annotations:
    tailscale.com/expose: "true"
spec:
  ports:
    - {name: http, port: 80}
