# Serves the Pods of quickstart/app.yaml as hello-ha, from two proxies that
# any number of Services and Ingresses can share.
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: services
spec:
  type: ingress
  replicas: 2
---
apiVersion: v1
kind: Service
metadata:
  name: hello-ha
  annotations:
    tailscale.com/hostname: hello-ha
    tailscale.com/proxy-group: services
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  selector:
    app: hello
  ports:
    - name: http
      port: 80
      targetPort: http
