namespace: tailscale
image: example.com/towline:1
name: towline-pool
parent: {type: pool, name: towline-pool, uid: towline-pool}
replicas: 2
