# Only what the operator reads back.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ts-db
  namespace: tailscale
  labels:
    tailscale.com/managed: 'true'
    tailscale.com/parent-resource: db
    tailscale.com/parent-resource-type: svc
    towline.dev/fleet: ts-db
    tailscale.com/parent-resource-ns: shop
  annotations:
    towline.dev/admitted: 0a1b2c3d4e5f
    towline.dev/redirect-refused: 1a2b3c4d5e6f
    towline.dev/applied: 2a3b4c5d6e7f
spec:
  template:
    spec:
      containers:
      - name: tailscale
        image: example.com/towline:1
