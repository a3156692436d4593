apiVersion: towline.dev/v1alpha1
kind: TailnetEgress
metadata: {name: hosts, namespace: monitoring}
spec:
  tags: [tag:monitoring]
  to: [{tag: tag:server}, {cidr: 192.168.77.0/24}]
  exitNode: office-gw
  ports: [{port: 9100}]
---
apiVersion: towline.dev/v1alpha1
kind: TailnetEgress
metadata: {name: db}
spec:
  to:
    - name: db
---
apiVersion: v1
kind: Service
metadata: {name: db-proxy}
spec: {ports: [{port: 80}]}
