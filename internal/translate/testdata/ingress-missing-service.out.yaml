findings:
- about: Warning InvalidIngressBackend spec.defaultBackend
  message: 'path "/" is not served: there is no Service "later" in namespace "apps":
    create it, or correct the name'
- about: Error NoValidBackends spec
  message: 'the Ingress has no backend to serve: there is no Service "later" in namespace
    "apps": create it, or correct the name'
form: Ingress
