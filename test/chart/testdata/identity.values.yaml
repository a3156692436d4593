# Workload identity beats a client secret. The rest are Towline's own values.
oauth:
  clientId: client
  clientSecret: unused
  audience: api.tailscale.com/client
operatorID: nABC123
ownerTag: tag:towline
logUpload: true
readTLSSecrets: false
installCRDs: false
ingressClass:
  enabled: "false"
operatorConfig:
  replicas: "2"
