# One port number can be both TCP and UDP. SCTP is not carried.
kind: Service
metadata:
  name: resolver
  annotations:
    tailscale.com/hostname: "resolver"
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  ports:
    - {name: dns-udp, port: 53, protocol: UDP, targetPort: dns-udp}
    - {name: dns-tcp, port: 53, protocol: TCP, targetPort: dns-tcp}
    - {name: health, port: 8080}
    - {name: signal, port: 2905, protocol: SCTP}
