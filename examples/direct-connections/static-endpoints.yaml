# Each replica gets one of these UDP ports on every Node, and advertises it on
# the ExternalIPs of the selected Nodes. Open the range in your firewall.
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: direct
spec:
  staticEndpoints:
    nodePort:
      ports:
        - port: 30010
          endPort: 30019
      selector:
        example.com/public: "true"
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: direct
spec:
  type: ingress
  proxyClass: direct
