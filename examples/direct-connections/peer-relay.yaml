# One relay behind a public UDP load balancer. Devices use it once the tailnet
# policy grants them tailscale.com/cap/relay on its tag.
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: relay
spec:
  replicas: 1
  tags: [tag:relay]
