# One port number for two protocols, and target ports by name.
apiVersion: v1
kind: Service
metadata:
  name: resolver
  annotations: {tailscale.com/hostname: resolver}
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  selector: {app: resolver}
  ports:
    - {name: dns-udp, port: 53, protocol: UDP, targetPort: dns-udp}
    - {name: dns-tcp, port: 53, protocol: TCP, targetPort: dns-tcp}
    - {name: health, port: 8080, targetPort: health}
---
apiVersion: v1
kind: Pod
metadata:
  name: resolver
  labels: {app: resolver}
spec:
  containers:
    - name: app
      image: lab-app
      args: [-name, resolver]
      ports:
        - {name: dns-udp, containerPort: 7000, protocol: UDP}
        - {name: dns-tcp, containerPort: 7000}
        - {name: health, containerPort: 8080}
