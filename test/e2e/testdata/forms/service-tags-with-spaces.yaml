# Spaces around tags.
apiVersion: v1
kind: Service
metadata:
  name: tracker
  annotations: {tailscale.com/tags: "tag:k8s, tag:prod "}
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: 8080}]
