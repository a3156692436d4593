# Gives the Pods of quickstart/app.yaml a tailnet device of their own, called hello-tcp.
apiVersion: v1
kind: Service
metadata:
  name: hello-tcp
  annotations:
    tailscale.com/hostname: hello-tcp
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  selector:
    app: hello
  ports:
    - name: http
      port: 80
      targetPort: http
