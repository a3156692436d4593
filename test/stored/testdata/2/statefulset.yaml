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
    towline.dev/origin: '{"defaults":"3a4b5c","image":"example.com/towline:2","asked":"4a5b6c","proven":true,"tried":"5a6b7c"}'
    towline.dev/upgrading: '2027-01-02T03:04:05Z'
spec:
  template:
    spec:
      containers:
      - name: tailscale
        image: example.com/towline:1
