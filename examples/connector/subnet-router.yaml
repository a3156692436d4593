# Lets the tailnet reach a range that the cluster's Pods can reach.
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: office
spec:
  hostnamePrefix: office
  subnetRouter:
    advertiseRoutes:
      - 192.168.40.0/24
