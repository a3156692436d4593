findings:
- about: Error ProxyGroupWrongType metadata.annotations[tailscale.com/proxy-group]
  message: 'ProxyGroup "out" has type "egress": name one of type ingress in annotation
    tailscale.com/proxy-group'
- about: Error InvalidIngressConfiguration metadata.annotations[tailscale.com/tags]
  message: 'annotation tailscale.com/tags: tag "k8s" lacks its prefix: write "tag:k8s"'
- about: Error InvalidIngressConfiguration spec.tls
  message: 'an Ingress on a ProxyGroup has one tailnet name, so it cannot serve TLS
    host "b": give it an Ingress of its own, or write it as a full name with its certificate
    in secretName'
form: GroupIngress
