findings:
- about: Error INVALIDSERVICE metadata.name
  message: 'the default hostname "apps-observability-stack-long-term-storage-query-frontend-read-paths"
    is not 1 to 63 letters, digits and inner dashes: choose one with annotation tailscale.com/hostname'
form: Service
