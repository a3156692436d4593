# Its keys were made for this file, and protect nothing.
apiVersion: v1
kind: Secret
metadata:
  name: signing.8a741fcabb6f59828d99
  namespace: tailscale
  labels:
    tailscale.com/managed: 'true'
    tailscale.com/parent-resource: orders
    tailscale.com/parent-resource-type: ingress
    tailscale.com/parent-resource-ns: shop
    tailscale.com/secret-type: certs
    towline.dev/fleet: ts-orders
    towline.dev/part: certificate-copy
  annotations:
    towline.dev/exposure: ts-orders
    towline.dev/rotated: '2027-01-01T07:00:00Z'
type: Opaque
data:
  keys.json: eyJwcmV2aW91cyI6eyJ1c2UiOiJzaWciLCJrdHkiOiJFQyIsImtpZCI6ImEiLCJjcnYiOiJQLTI1NiIsImFsZyI6IkVTMjU2IiwieCI6ImswdjlvQnhCVTgzYjA4QnN3a045bzdZNFRZTGxmS0lVNHRQR3VmSGxScUUiLCJ5IjoiUWpUNmQxajV0R0lMRkhmREpLbW9EN0Nha3c0NzhETENzbkhzcHhPOHFzMCJ9LCJjdXJyZW50Ijp7InVzZSI6InNpZyIsImt0eSI6IkVDIiwia2lkIjoiYiIsImNydiI6IlAtMjU2IiwiYWxnIjoiRVMyNTYiLCJ4Ijoid29Pa3NmemJZLTc3SkxTeGJFNi1XUDBNdDVpU0tzV2lQaExidzFaM0t6dyIsInkiOiJnekN3OVZSdTJDeWNXTE1UMmw1aW5qNENvbUswbG9XZmtfZE5tU2UtOW5nIiwiZCI6IlpfM0ppUV9PejRVOGIxbVZHWGx5MkdJUkJJaVNCcHNDV3lKV2d5c1c5dDgifSwibmV4dCI6eyJ1c2UiOiJzaWciLCJrdHkiOiJFQyIsImtpZCI6ImMiLCJjcnYiOiJQLTI1NiIsImFsZyI6IkVTMjU2IiwieCI6IjRzWU16NncybFhjYWhjLVR3SktTUUtDNkx0SnRnMlZ6X2hQWi1pUUF5MHciLCJ5IjoiQktxc1FaclRMSzlOYjlFSFg0UG5HekRhZXhBM2hlbE94bkk5VjhGY3AxSSIsImQiOiJDcVZYMmRNQUdlU1lMYTdHRjQ5LU1jc1RjTnJmZExuTU8zbHpMRmRzRWRJIn19
