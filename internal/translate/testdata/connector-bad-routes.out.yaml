findings:
- about: Error ConnectorInvalid spec.subnetRouter.advertiseRoutes[0]
  message: 'route "10.0.0.1/24" has host bits set: write "10.0.0.0/24"'
- about: Error ConnectorInvalid spec.subnetRouter.advertiseRoutes[1]
  message: 'route "10.0.0.1" is not an IPv4 or IPv6 range: write it like 10.0.0.0/24,
    or 10.0.0.1/32 for one host'
- about: Error ConnectorInvalid spec.subnetRouter.advertiseRoutes[2]
  message: '4via6 route "fd7a:115c:a1e0:b1a::/64" must be /96 or longer, with a site
    ID up to 65535: compute it with `tailscale debug via`'
- about: Error ConnectorInvalid spec.subnetRouter.advertiseRoutes
  message: 'spec.subnetRouter.advertiseRoutes holds a default route, which only an
    exit node can serve: remove it, and set spec.exitNode on a Connector that is no
    app connector'
form: Connector
