# Specs by kind. `refused` is the field that the API server must blame; without it the spec must be
# accepted. `from` makes the example an update of an object with that spec.
Connector:
  - {name: exit node, spec: {exitNode: true, hostname: exit, tailnet: a}}
  - name: subnet router
    spec:
      subnetRouter: {advertiseRoutes: [10.0.0.0/8, "fd7a:115c:a1e0:b1a:0:7:a00:0/104"]}
      exitNode: true
      replicas: 2
      hostnamePrefix: router-
      tags: ["tag:k8s"]
      proxyClass: fast
  - {name: app connector, spec: {appConnector: {}, replicas: 0}}
  - {name: app connector with routes, spec: {appConnector: {routes: [192.0.2.0/24]}}}
  - {name: no spec, refused: spec}
  - {name: nothing to do, spec: {exitNode: false}, refused: spec}
  - {name: app connector and exit node, spec: {appConnector: {}, exitNode: true}, refused: spec}
  - {name: app connector and router, spec: {appConnector: {}, subnetRouter: {advertiseRoutes: [10.0.0.0/8]}}, refused: spec}
  - {name: one name for two, spec: {exitNode: true, hostname: exit, replicas: 2}, refused: spec}
  - {name: name and prefix, spec: {exitNode: true, hostname: exit, hostnamePrefix: exit}, refused: spec}
  - {name: one-letter name, spec: {exitNode: true, hostname: a}, refused: spec.hostname}
  - {name: no routes, spec: {subnetRouter: {advertiseRoutes: []}}, refused: spec.subnetRouter.advertiseRoutes}
  - {name: address as route, spec: {subnetRouter: {advertiseRoutes: [10.0.0.1]}}, refused: "spec.subnetRouter.advertiseRoutes[0]"}
  - {name: change tailnet, from: {exitNode: true, tailnet: a}, spec: {exitNode: true, tailnet: b}, refused: spec.tailnet}
DNSConfig:
  - {name: defaults, spec: {nameserver: {}}}
  - name: everything
    spec:
      nameserver:
        replicas: 2
        image: {repo: example.com/towline, tag: v1}
        service: {clusterIP: 10.96.0.53}
        pod: {nodeSelector: {zone: a}, tolerations: [{operator: Exists}], affinity: {nodeAffinity: {}}}
  - {name: no nameserver, spec: {}, refused: spec.nameserver}
  - {name: negative replicas, spec: {nameserver: {replicas: -1}}, refused: spec.nameserver.replicas}
PeerRelay:
  - {name: defaults, spec: {}}
  - name: everything
    spec:
      hostnamePrefix: relay
      proxyClass: fast
      tags: ["tag:relay"]
      tailnet: a
      service: {annotations: {a: b}}
      aws: {elasticIPs: [&address {allocationID: eipalloc-0a, subnetID: subnet-0b}]}
  - {name: too few addresses, spec: {replicas: 2, aws: {elasticIPs: [*address]}}, refused: spec}
  - {name: bad subnet, spec: {aws: {elasticIPs: [{allocationID: eipalloc-0a, subnetID: x}]}}, refused: "spec.aws.elasticIPs[0].subnetID"}
  - {name: change tailnet, from: {tailnet: a}, spec: {tailnet: b}, refused: spec.tailnet}
ProxyClass:
  - {name: empty, spec: {}}
  - name: everything
    spec:
      useLetsEncryptStagingEnvironment: true
      tailscale: {acceptRoutes: true}
      metrics: {enable: true, serviceMonitor: {enable: true, labels: {release: prometheus}}}
      staticEndpoints: {nodePort: {ports: [{port: 30000, endPort: 30009}, {port: 31000}], selector: {zone: a}}}
      statefulSet:
        labels: {team: ""}
        annotations: {note: any text}
        pod:
          labels: {team: net}
          annotations: {note: any text}
          nodeName: a
          nodeSelector: {zone: a}
          priorityClassName: high
          dnsPolicy: None
          dnsConfig: {nameservers: [192.0.2.53]}
          imagePullSecrets: [{name: pull}]
          securityContext: {runAsUser: 1000}
          tolerations: [{operator: Exists}]
          topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
          tailscaleInitContainer: {securityContext: {privileged: true}}
          tailscaleContainer:
            image: example.com/towline:v1
            imagePullPolicy: Never
            debug: {enable: false}
            env: [{name: a.b-c, value: d}]
            resources: {limits: {memory: 1Gi}}
  - {name: ports are the controller's to check, spec: {staticEndpoints: {nodePort: {ports: [{port: 4294967296, endPort: -1}]}}}}
  - {name: no ports, spec: {staticEndpoints: {nodePort: {ports: []}}}, refused: spec.staticEndpoints.nodePort.ports}
  - {name: metrics undecided, spec: {metrics: {}}, refused: spec.metrics.enable}
  - {name: monitor without metrics, spec: {metrics: {enable: false, serviceMonitor: {enable: true}}}, refused: spec.metrics}
  - {name: bad label value, spec: {statefulSet: {labels: {a: b c}}}, refused: spec.statefulSet.labels.a}
  - {name: bad DNS policy, spec: {statefulSet: {pod: {dnsPolicy: Other}}}, refused: spec.statefulSet.pod.dnsPolicy}
  - name: bad variable name
    spec: {statefulSet: {pod: {tailscaleContainer: {env: [{name: 1A}]}}}}
    refused: spec.statefulSet.pod.tailscaleContainer.env[0].name
ProxyGroup:
  - {name: defaults, spec: {type: ingress}}
  - {name: no replicas, spec: {type: egress, replicas: 0}}
  - name: everything
    spec:
      type: kube-apiserver
      replicas: 3
      hostnamePrefix: api
      proxyClass: fast
      tags: ["tag:k8s", "tag:A-1"]
      tailnet: a
      kubeAPIServer: {mode: noauth, hostname: k}
  - {name: no type, spec: {}, refused: spec.type}
  - {name: unknown type, spec: {type: Ingress}, refused: spec.type}
  - {name: bare tag, spec: {type: egress, tags: [k8s]}, refused: "spec.tags[0]"}
  - {name: capital in prefix, spec: {type: egress, hostnamePrefix: Web}, refused: spec.hostnamePrefix}
  - {name: unknown mode, spec: {type: kube-apiserver, kubeAPIServer: {mode: open}}, refused: spec.kubeAPIServer.mode}
  - {name: scale, from: {type: ingress}, spec: {type: ingress, replicas: 5}}
  - {name: change type, from: {type: ingress}, spec: {type: egress}, refused: spec.type}
  - {name: change tailnet, from: {type: ingress, tailnet: a}, spec: {type: ingress, tailnet: b}, refused: spec.tailnet}
  # A rule on a field does not run when the field is absent on either side.
  - {name: add tailnet, from: {type: ingress}, spec: {type: ingress, tailnet: a}}
  - {name: remove tailnet, from: {type: ingress, tailnet: a}, spec: {type: ingress}}
ProxyGroupPolicy:
  - {name: empty, spec: {}}
  - {name: both, spec: {ingress: [a, b], egress: [c]}}
  - {name: not a list, spec: {ingress: a}, refused: spec.ingress}
Recorder:
  - {name: defaults, spec: {}}
  - name: everything
    spec:
      replicas: 2
      enableUI: true
      tags: ["tag:recorder"]
      tailnet: a
      storage: {s3: {endpoint: s3.example.com, bucket: b, credentials: {secret: {name: s3}}}}
      statefulSet:
        labels: {a: not checked here}
        pod:
          serviceAccount: {name: a.b, annotations: {a: b}}
          container: {image: example.com/recorder, imagePullPolicy: Always, env: [{name: A}]}
  - {name: replicas with an empty bucket block, spec: {replicas: 2, storage: {s3: {}}}}
  - {name: replicas without a bucket, spec: {replicas: 2, storage: {}}, refused: spec}
  - {name: bad account, spec: {statefulSet: {pod: {serviceAccount: {name: A}}}}, refused: spec.statefulSet.pod.serviceAccount.name}
  - {name: change tailnet, from: {tailnet: a}, spec: {tailnet: b}, refused: spec.tailnet}
Tailnet:
  - {name: hosted, spec: {credentials: {secretName: a}}}
  - {name: own server, spec: {loginUrl: "https://control.example.com", credentials: {secretName: a}}}
  - {name: no credentials, spec: {}, refused: spec.credentials}
  - {name: no Secret, spec: {credentials: {}}, refused: spec.credentials.secretName}
