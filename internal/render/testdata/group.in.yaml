Namespace: tailscale
Image: example.com/towline:1
Name: front
Parent: {Type: proxygroup, Name: front, UID: "1111"}
GroupType: ingress
Replicas: 2
