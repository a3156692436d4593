# One etcd of three members, across two clusters on one tailnet. The namespace begins each Pod's tailnet name.
#
#   kubectl --context east -n east apply -f etcd.yaml
#   kubectl --context east -n east scale statefulset etcd --replicas 2
#   kubectl --context west -n west apply -f etcd.yaml
#
# The tailnet's policy needs:
#
#   "tagOwners": {"tag:etcd": ["tag:k8s-operator"]},
#   "grants": [{"src": ["tag:etcd"], "dst": ["tag:etcd"], "ip": ["2380"]}]
apiVersion: v1
kind: Service
metadata:
  name: etcd
  annotations:
    # The Pods are east-etcd-0, east-etcd-1 and west-etcd-0 on the tailnet.
    towline.dev/expose-pods: "true"
    tailscale.com/tags: tag:etcd
spec:
  clusterIP: None
  # Members must find each other before any is ready.
  publishNotReadyAddresses: true
  selector:
    app: etcd
  ports:
    - name: peer
      port: 2380
---
# In each cluster, the members reach one another at <tailnet name>.members.
apiVersion: towline.dev/v1alpha1
kind: TailnetEgress
metadata:
  name: members
spec:
  tags: [tag:etcd]
  podSelector:
    matchLabels:
      app: etcd
  to:
    - name: "*-etcd-*.example-net.ts.net" # Put your own tailnet's domain here.
  ports:
    - port: 2380
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  serviceName: etcd
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: etcd
  template:
    metadata:
      labels:
        app: etcd
    spec:
      containers:
        - name: etcd
          image: quay.io/coreos/etcd:v3.6.5
          command: [/usr/local/bin/etcd]
          args:
            - --name=$(NAMESPACE)-$(POD)
            - --data-dir=/data/etcd
            - --listen-client-urls=http://0.0.0.0:2379
            - --advertise-client-urls=http://$(POD).etcd:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --initial-advertise-peer-urls=http://$(NAMESPACE)-$(POD).members:2380
            - --initial-cluster=east-etcd-0=http://east-etcd-0.members:2380,east-etcd-1=http://east-etcd-1.members:2380,west-etcd-0=http://west-etcd-0.members:2380
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        # A member that loses its data cannot rejoin. Use volumeClaimTemplates for anything but a trial.
        - name: data
          emptyDir: {}
