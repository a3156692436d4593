# Both ways of exposing make one device.
kind: Service
metadata:
  name: admin
  annotations:
    tailscale.com/expose: "true"
    tailscale.com/hostname: "Admin-UI"
    towline.dev/proxy-protocol: "v2"
    towline.dev/keep-device: "true"
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  ports:
    - {name: http, port: 80}
