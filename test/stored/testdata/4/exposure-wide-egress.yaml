apiVersion: towline.dev/v1alpha1
kind: Exposure
metadata:
  name: ts-hosts-0a1b2c3d4e5f
  namespace: tailscale
  generation: 1
  labels: {towline.dev/fleet: ts-hosts-0a1b2c3d4e5f, towline.dev/pool-pod: towline-egress}
spec:
  source: {kind: TailnetEgress, namespace: monitoring, name: hosts, uid: uid-hosts}
  fleet: ts-hosts-0a1b2c3d4e5f
  device:
    hostnames: [monitoring-hosts-egress-0, monitoring-hosts-egress-1]
    tags: ["tag:monitoring"]
  wideEgress:
    to: [{tag: "tag:server"}, {name: "db-*.example.ts.net"}, {cidr: 192.168.77.0/24}]
    exitNode: office-gw
    ports: [{name: metrics, protocol: TCP, port: 9100}]
    proxyPort: 11000
    callers: [{pod: prometheus-0, addresses: [10.244.0.7]}]
status:
  observedGeneration: 1
  clusterName: towline-egress.tailscale.svc.cluster.local
  peers: 1
  replicas: 2
  serving: 2
