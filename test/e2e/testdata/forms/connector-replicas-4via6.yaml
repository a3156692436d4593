# Two routers for an IPv4 range and for all of 4via6 site 7.
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: &name site-router
spec:
  replicas: 2
  hostnamePrefix: *name
  tags: [tag:k8s]
  subnetRouter:
    advertiseRoutes: [192.0.2.0/24, "fd7a:115c:a1e0:b1a:0:7::/96"]
