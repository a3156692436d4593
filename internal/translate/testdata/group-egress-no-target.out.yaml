findings:
- about: Warning UnknownAnnotation metadata.annotations[tailscale.com/tailnet-fdqn]
  message: 'annotation "tailscale.com/tailnet-fdqn" is unknown and has no effect:
    you may mean tailscale.com/tailnet-fqdn'
- about: Warning IgnoredAnnotation metadata.annotations[tailscale.com/proxy-group]
  message: 'annotation tailscale.com/proxy-group has no effect: the Service has no
    target, so name one in annotation tailscale.com/tailnet-fqdn or tailscale.com/tailnet-ip'
form: ""
