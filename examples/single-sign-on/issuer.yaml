# First turn the issuer on:
#   helm upgrade towline charts/towline -n tailscale --reuse-values \
#     --set singleSignOn.proxyGroup=sso --set 'singleSignOn.namespaces={default}'
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: sso
spec:
  type: ingress
  replicas: 2
---
# The rest leads Pods to the issuer's URL, once the cluster's DNS has the stub of docs/guides/cluster-dns.md.
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: egress
spec:
  type: egress
  replicas: 2
---
apiVersion: v1
kind: Service
metadata:
  name: login
  annotations:
    tailscale.com/proxy-group: egress
    # Put in your tailnet's domain. On Headscale, give the issuer's address in tailscale.com/tailnet-ip.
    tailscale.com/tailnet-fqdn: login.example-net.ts.net
spec:
  type: ExternalName
  externalName: egress-default--login.tailscale.svc.cluster.local
  ports:
    - port: 443
---
apiVersion: tailscale.com/v1alpha1
kind: DNSConfig
metadata:
  name: ts-dns
spec:
  nameserver:
    replicas: 2
