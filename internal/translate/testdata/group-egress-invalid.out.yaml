findings:
- about: Error ProxyGroupNotFound metadata.annotations[tailscale.com/proxy-group]
  message: 'ProxyGroup "outbound" does not exist: create it with type egress, or correct
    annotation tailscale.com/proxy-group'
- about: Error EgressSvcInvalid metadata.annotations[tailscale.com/tailnet-ip]
  message: 'annotation tailscale.com/tailnet-ip is "10.1.0.0/16": give one address,
    not a range, and use one Service for each'
- about: Error EgressSvcInvalid spec.type
  message: 'egress through a ProxyGroup needs a Service of type ExternalName: set
    spec.type to that, with any spec.externalName'
- about: Error EgressSvcInvalid spec.ports
  message: 'the Service has no TCP or UDP port, and a ProxyGroup forwards only declared
    ports: list them in spec.ports'
form: GroupEgress
