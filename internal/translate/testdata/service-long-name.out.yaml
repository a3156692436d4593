form: Service
spec:
  device:
    hostnames:
    - long-store
    tags:
    - tag:k8s
  fleet: ts-observability-stack-long-term-storag-6fe337f16f46
  forward:
    hosts:
    - 10.96.0.3
    ports:
    - addresses:
      - 10.96.0.3:80
      port: 80
      protocol: TCP
  source:
    kind: Service
    name: observability-stack-long-term-storage-query-frontend-read-paths
    namespace: apps
