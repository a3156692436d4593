# The class cannot take the operator's labels, and its image is one that is ignored.
Namespace: tailscale
Image: example.com/towline:1
PriorityClass: default-priority
Name: ts-site-0123456789ab
Parent: {Type: connector, Name: site, UID: "2222"}
Replicas: 1
Class:
  spec:
    statefulSet:
      labels: {team: net, tailscale.com/managed: "false"}
      annotations: {note: set}
      pod:
        labels: {app: theirs, tier: edge}
        annotations: {note: pod}
        nodeSelector: {pool: edge}
        tolerations: [{key: edge, operator: Exists}]
        priorityClassName: high
        imagePullSecrets: [{name: pull}]
        securityContext:
          runAsUser: 1000
          sysctls: [{name: net.ipv4.ping_group_range, value: "0 1000"}]
        tailscaleContainer:
          image: tailscale/tailscale:v1.90.0
          imagePullPolicy: Never
          resources: {limits: {memory: 16Mi}}
          env:
            - {name: A, value: first}
            - {name: A, value: last}
            - {name: TS_LOCAL_ADDR_PORT, value: "[::]:9100"}
