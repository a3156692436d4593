# Exposed in both ways at once.
apiVersion: v1
kind: Service
metadata:
  name: admin-ui
  annotations: {tailscale.com/expose: "true", tailscale.com/hostname: admin-ui}
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
