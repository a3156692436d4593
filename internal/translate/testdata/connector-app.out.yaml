findings:
- about: Info HostnameChosen metadata.name
  message: 'the default hostname "saas.eu-connector" is not a DNS label, so "saas-eu-connector"
    is used: set spec.hostnamePrefix to choose another'
form: Connector
spec:
  device:
    hostnames:
    - saas-eu-connector
    - saas-eu-connector
    proxyClass: small
    tags:
    - tag:k8s
  fleet: ts-saas-eu-7b600ec5cd65
  router:
    appConnector: true
    routes:
    - 198.51.100.0/24
  source:
    kind: Connector
    name: saas.eu
  tailnet: partner
