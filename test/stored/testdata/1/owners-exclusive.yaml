name: svc:api
addrs:
- 100.100.0.6
comment: This Tailscale Service is managed by the Tailscale Kubernetes Operator, do not modify
annotations:
  tailscale.com/owner-references: '{"ownerRefs":[{"operatorID":"towline-FIXTURE","resource":{"kind":"ProxyGroup","name":"api","uid":"uid-api"}}]}'
ports:
- tcp:443
tags:
- tag:k8s
