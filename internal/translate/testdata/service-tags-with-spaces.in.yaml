# Spaces around tags are dropped.
kind: Service
metadata:
  name: tracker
  annotations:
    tailscale.com/tags: "tag:k8s, tag:prod "
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  ports:
    - {name: http, port: 80}
