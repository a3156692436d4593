# Each bad route is reported.
kind: Connector
metadata:
  name: typos
spec:
  subnetRouter:
    advertiseRoutes: [10.0.0.1/24, 10.0.0.1, "fd7a:115c:a1e0:b1a::/64", 0.0.0.0/0]
