form: Connector
spec:
  device:
    hostnames:
    - site-router-0
    - site-router-1
    tags:
    - tag:router
  fleet: ts-site-router-61895a97c64e
  router:
    routes:
    - 192.0.2.0/24
    - fd7a:115c:a1e0:b1a:0:7::/96
  source:
    kind: Connector
    name: site-router
