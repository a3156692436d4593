findings:
- about: Warning InvalidIngressBackend spec.rules[0].http
  message: 'the rule for host "bare" has no backend: add http.paths to it'
- about: Error NoValidBackends spec
  message: 'the Ingress has no backend to serve: set spec.defaultBackend, or add a
    rule with an http path and no host'
form: Ingress
