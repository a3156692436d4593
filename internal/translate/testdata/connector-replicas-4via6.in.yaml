# Each replica has a name of its own and advertises every route.
kind: Connector
metadata:
  name: site-router
spec:
  replicas: 2
  hostnamePrefix: site-router
  tags: ["tag:router"]
  subnetRouter:
    advertiseRoutes: [192.0.2.0/24, "fd7a:115c:a1e0:b1a:0:7::/96"]
