# Lets Prometheus scrape every machine with tag:server, as tag:monitoring.
apiVersion: towline.dev/v1alpha1
kind: TailnetEgress
metadata:
  name: hosts
  namespace: monitoring
spec:
  tags: [tag:monitoring]
  podSelector:
    matchLabels:
      app.kubernetes.io/name: prometheus
  to:
    - tag: tag:server
  ports:
    - name: metrics
      port: 9100
