findings:
- about: Warning UnrecognizedAnnotationValue metadata.annotations[tailscale.com/expose]
  message: 'annotation tailscale.com/expose is "True", which leaves it off: write
    exactly "true" to turn it on'
form: ""
