# Objects that between them bring out every condition, event, finalizer and metric.
# The test adds the Pods of app, and fills in the words in capitals.
# Each sign must last: objects of the class held stay as they are before their Pods
# start, since those are bound to a Node that nothing runs.
{apiVersion: v1, kind: Node, metadata: {name: silent}, spec: {unschedulable: true}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: held}, spec: {statefulSet: {pod: {nodeName: silent}}}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: measured}, spec: {metrics: {enable: true}, statefulSet: {pod: {tailscaleContainer: {env: [{name: TS_USERSPACE, value: "true"}]}}}}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: invalid}, spec: {statefulSet: {labels: {"a b": c}}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: valid, namespace: tailscale}, stringData: {client_id: CLIENT_ID, client_secret: CLIENT_SECRET}}
---
{apiVersion: v1, kind: Secret, metadata: {name: refused, namespace: tailscale}, stringData: {client_id: a, client_secret: b}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Tailnet, metadata: {name: valid}, spec: {loginUrl: "LOGIN_URL", credentials: {secretName: valid}}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Tailnet, metadata: {name: refused}, spec: {loginUrl: "LOGIN_URL", credentials: {secretName: refused}}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Tailnet, metadata: {name: no-secret}, spec: {loginUrl: "LOGIN_URL", credentials: {secretName: no-secret}}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: in}, spec: {type: ingress, replicas: 1}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: out}, spec: {type: egress, replicas: 2}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: held}, spec: {type: ingress, replicas: 1, proxyClass: held}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: empty}, spec: {type: egress, replicas: 0}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: api}, spec: {type: kube-apiserver, replicas: 1, proxyClass: measured, kubeAPIServer: {mode: noauth}}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: dotted.name}, spec: {type: ingress}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: lost}, spec: {type: ingress, tailnet: missing}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: clash}, spec: {type: ingress}}
---
# These hold names that the operator needs.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: clash, namespace: tailscale}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: nameserver, namespace: tailscale}}
---
apiVersion: v1
kind: Service
metadata: {name: app, annotations: {tailscale.com/expose: "true", tailscale.com/proxy-class: measured}}
spec: {selector: {app: app}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: held, annotations: {tailscale.com/expose: "true", tailscale.com/proxy-class: held}}
spec: {selector: {app: app}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: invalid, annotations: {tailscale.com/expose: "true", tailscale.com/hostname: a_b}}
spec: {selector: {app: app}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: failing, annotations: {tailscale.com/expose: "true", tailscale.com/proxy-class: missing}}
spec: {selector: {app: app}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: shared, annotations: {tailscale.com/expose: "true", tailscale.com/proxy-group: in}}
spec: {selector: {app: app}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: shared-invalid, annotations: {tailscale.com/expose: "true", tailscale.com/proxy-group: in, tailscale.com/hostname: a_b}}
spec: {selector: {app: app}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: shared-foreign, annotations: {tailscale.com/expose: "true", tailscale.com/proxy-group: in, tailscale.com/hostname: foreign-1}}
spec: {selector: {app: app}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: shared-lost, annotations: {tailscale.com/expose: "true", tailscale.com/proxy-group: missing}}
spec: {selector: {app: app}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: egress, annotations: {tailscale.com/tailnet-ip: LAPTOP_IP, tailscale.com/proxy-class: missing}}
spec: {type: ExternalName, externalName: unused, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: out, annotations: {tailscale.com/tailnet-ip: LAPTOP_IP, tailscale.com/proxy-group: out}}
spec: {type: ExternalName, externalName: unused, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: out-nowhere, annotations: {tailscale.com/tailnet-fqdn: nowhere.example.ts.net, tailscale.com/proxy-group: out}}
spec: {type: ExternalName, externalName: unused, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: out-invalid, annotations: {tailscale.com/tailnet-ip: nonsense, tailscale.com/proxy-group: out}}
spec: {type: ExternalName, externalName: unused, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: out-waiting, annotations: {tailscale.com/tailnet-ip: LAPTOP_IP, tailscale.com/proxy-group: empty}}
spec: {type: ExternalName, externalName: unused, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: no-https, annotations: {tailscale.com/tags: "tag:no-https"}}
spec:
  ingressClassName: tailscale
  tls: [{hosts: [no-https]}]
  rules: [{http: {paths: [{pathType: ImplementationSpecific, backend: {service: {name: app, port: {number: 80}}}}, {path: /a, pathType: Exact, backend: {service: {name: app, port: {number: 80}}}}]}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: no-backend, annotations: {tailscale.com/proxy-class: missing}}
spec:
  ingressClassName: tailscale
  tls: [{hosts: [no-backend]}]
  defaultBackend: {service: {name: missing, port: {number: 80}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: foreign-2, annotations: {tailscale.com/proxy-group: in}}
spec:
  ingressClassName: tailscale
  tls: [{hosts: [foreign-2]}]
  defaultBackend: {service: {name: app, port: {number: 80}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: bad-tags, annotations: {tailscale.com/proxy-group: in, tailscale.com/tags: nonsense}}
spec:
  ingressClassName: tailscale
  tls: [{hosts: [bad-tags]}]
  defaultBackend: {service: {name: app, port: {number: 80}}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: router}, spec: {exitNode: true, subnetRouter: {advertiseRoutes: [192.0.2.0/24]}}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: held}, spec: {exitNode: true, proxyClass: held}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: apps}, spec: {appConnector: {}, proxyClass: missing}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: invalid}, spec: {subnetRouter: {advertiseRoutes: [192.0.2.1/24]}}}
---
{apiVersion: tailscale.com/v1alpha1, kind: DNSConfig, metadata: {name: first}, spec: {nameserver: {}}}
---
{apiVersion: tailscale.com/v1alpha1, kind: DNSConfig, metadata: {name: second}, spec: {nameserver: {}}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Recorder, metadata: {name: failing}, spec: {enableUI: true, tags: ["tag:not-ours"]}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Recorder, metadata: {name: unreadable}, spec: {enableUI: false}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Recorder, metadata: {name: unconnected}, spec: {enableUI: true, tailnet: missing}}
---
{apiVersion: tailscale.com/v1alpha1, kind: PeerRelay, metadata: {name: relay}, spec: {replicas: 1}}
---
{apiVersion: tailscale.com/v1alpha1, kind: PeerRelay, metadata: {name: held}, spec: {replicas: 1, proxyClass: held}}
---
{apiVersion: tailscale.com/v1alpha1, kind: PeerRelay, metadata: {name: lost}, spec: {tailnet: missing}}
