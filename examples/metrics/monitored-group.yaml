# Proxies that name this class serve metrics and write an access log.
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: monitored
  annotations:
    towline.dev/access-log: "true"
spec:
  metrics:
    enable: true
    # Needs the Prometheus operator's CRDs.
    serviceMonitor:
      enable: true
      labels:
        release: prometheus
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: monitored
spec:
  type: ingress
  proxyClass: monitored
