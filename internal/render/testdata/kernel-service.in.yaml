# The kernel path in a cluster with IPv6, which takes the init container.
Namespace: tailscale
Image: example.com/towline:1
IPv6: true
Name: ts-db-0123456789ab
Parent: {Type: svc, Namespace: shop, Name: db, UID: "3333"}
Replicas: 1
Class:
  metadata: {annotations: {towline.dev/datapath: kernel}}
  spec:
    statefulSet:
      pod:
        tailscaleInitContainer: {resources: {limits: {memory: 16Mi}}}
