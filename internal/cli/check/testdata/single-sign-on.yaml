apiVersion: towline.dev/v1alpha1
kind: OIDCClient
metadata: {name: wiki, namespace: docs}
spec:
  redirectURIs: [https://wiki.example-net.ts.net/callback]
  allow: {users: [alice@example.com], groups: [staff]}
---
apiVersion: towline.dev/v1alpha1
kind: OIDCClient
metadata: {name: blog, namespace: docs}
spec:
  secretName: wiki-oidc
  redirectURIs:
    - https://*.example-net.ts.net/callback
  allow:
    users: ["group:dev"]
