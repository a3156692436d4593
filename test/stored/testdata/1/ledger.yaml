apiVersion: v1
kind: ConfigMap
metadata:
  name: ts-blog-devices
  namespace: tailscale
  labels:
    tailscale.com/managed: 'true'
    tailscale.com/parent-resource: blog
    tailscale.com/parent-resource-type: ingress
    towline.dev/fleet: ts-blog
    tailscale.com/parent-resource-ns: blog
    towline.dev/part: ledger
data:
  devices.json: '{"tailnet":"second","domain":"example.ts.net","firstDomain":"first.ts.net","kept":"blog","stranded":true,"devices":{"0":{"id":"n1","machineKey":"mkey:01","dead":true},"1":{"id":"n2","cutOff":true}}}'
