# Without a prefix, replicas ask for the same name.
kind: Connector
metadata:
  name: saas.eu
spec:
  replicas: 2
  tailnet: partner
  proxyClass: small
  appConnector: {routes: [198.51.100.0/24]}
