name: svc:shop
addrs:
- 100.100.0.5
- fd7a:115c:a1e0::5
comment: This Tailscale Service is managed by the Tailscale Kubernetes Operator, do not modify
annotations:
  tailscale.com/owner-references: '{"ownerRefs":[{"operatorID":"towline-FIXTURE"},{"operatorID":"nOTHER"}]}'
ports:
- tcp:443
tags:
- tag:shop
