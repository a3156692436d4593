# Makes the Secret wiki-oidc, for an app at https://wiki.<your tailnet's domain>.
apiVersion: towline.dev/v1alpha1
kind: OIDCClient
metadata:
  name: wiki
spec:
  redirectURIs:
    - https://wiki.example-net.ts.net/oauth2/callback
  allow:
    groups: [staff]
