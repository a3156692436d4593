---
# Source: towline/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "tailscale-operator"
  labels:
    app.kubernetes.io/name: towline
    app.kubernetes.io/instance: "release"
    app.kubernetes.io/managed-by: Helm
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "tailscale-operator"
subjects:
  - kind: ServiceAccount
    name: "operator"
    namespace: "tailnet"
---
# Source: towline/templates/uninstall-notice.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: proxies-keep-serving-until-towline-uninstall
  namespace: "tailnet"
  labels:
    app.kubernetes.io/name: towline
    app.kubernetes.io/instance: "release"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: Keep
    argocd.argoproj.io/sync-options: Delete=false
data:
  settings: "[{\"name\":\"OPERATOR_LOGIN_SERVER\",\"value\":\"https://control.example.com\"},{\"name\":\"OPERATOR_SECRET\",\"value\":\"operator\"}]"
  README: |
    `helm uninstall` removes only the operator. Proxies, nameservers and recorders keep running
    with their devices and Tailscale Services, but no change reaches them.

    To see what runs:      towline uninstall --dry-run
    To remove all of it:   towline uninstall
    To manage it again:    install the chart in this namespace as release
---
# Source: towline/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "operator"
  namespace: "tailnet"
  labels:
    app.kubernetes.io/name: towline
    app.kubernetes.io/instance: "release"
    app.kubernetes.io/managed-by: Helm
  annotations:
    reloader.stakater.com/auto: "true"
    team: network
    towline.dev/pod-management: Parallel
spec:
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
  selector:
    matchLabels:
      app: "operator"
  template:
    metadata:
      labels:
        app: operator
        cost-centre: "12345678"
      annotations:
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: "operator"
      enableServiceLinks: false
      securityContext:
        runAsGroup: null
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: "towline:v0.1.0"
          imagePullPolicy: IfNotPresent
          args: [operator]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: APISERVER_PROXY
              value: "false"
            - name: CLIENT_ID_FILE
              value: /oauth/client_id
            - name: CLIENT_SECRET_FILE
              value: /oauth/client_secret
            - name: OPERATOR_GATEWAY_API
              value: "true"
            - name: OPERATOR_GATEWAY_CLASS_NAME
              value: tailscale
            - name: OPERATOR_HOSTNAME
              value: production
            - name: OPERATOR_INGRESS_CLASS_NAME
              value: private
            - name: OPERATOR_INITIAL_TAGS
              value: tag:operator,tag:production
            - name: OPERATOR_LOGIN_SERVER
              value: https://control.example.com
            - name: OPERATOR_NAMESPACE
              value: tailnet
            - name: OPERATOR_READ_TLS_SECRETS
              value: "true"
            - name: OPERATOR_SECRET
              value: operator
            - name: OPERATOR_SERVICE_ACCOUNT_NAME
              value: operator
            - name: PROXY_DEFAULT_CLASS
              value: standard
            - name: PROXY_FIREWALL_MODE
              value: nftables
            - name: PROXY_IMAGE
              value: towline:v0.1.0
            - name: PROXY_IMAGE_PULL_SECRETS
              value: pull
            - name: PROXY_TAGS
              value: tag:a,tag:b
            - name: OPERATOR_DEFAULT_LOAD_BALANCER
              value: "true"
            - name: OPERATOR_LOGGING
              value: dev
            - name: NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
          readinessProbe:
            httpGet:
              path: /readyz
              port: 8081
            periodSeconds: 2
            timeoutSeconds: 2
          # A restart cures little, so it takes a minute of failures.
          livenessProbe:
            httpGet:
              path: /healthz
              port: 8081
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 12
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 256Mi
          volumeMounts:
            - name: oauth
              mountPath: /oauth
              readOnly: true
      volumes:
        - name: oauth
          csi:
            driver: secrets-store.csi.k8s.io
            readOnly: true
            volumeAttributes:
              secretProviderClass: tailscale
      imagePullSecrets:
        - name: pull
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
        pool: system
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: zone
                operator: Exists
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app: operator
              topologyKey: kubernetes.io/hostname
            weight: 100
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app: operator
              topologyKey: topology.kubernetes.io/zone
            weight: 100
      tolerations:
        - key: system
          operator: Exists
        - key: node.kubernetes.io/unreachable
          operator: Exists
          effect: NoExecute
          tolerationSeconds: 5
---
# Source: towline/templates/ingressclass.yaml
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: "private"
  labels:
    app.kubernetes.io/name: towline
    app.kubernetes.io/instance: "release"
    app.kubernetes.io/managed-by: Helm
  annotations:
    helm.sh/resource-policy: Keep
    argocd.argoproj.io/sync-options: Delete=false
spec:
  controller: tailscale.com/ts-ingress
---
# Source: towline/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "operator"
  namespace: "tailnet"
  labels:
    app.kubernetes.io/name: towline
    app.kubernetes.io/instance: "release"
    app.kubernetes.io/managed-by: Helm
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "operator"
subjects:
  - kind: ServiceAccount
    name: "operator"
    namespace: "tailnet"
---
# Source: towline/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "operator"
  namespace: "tailnet"
  labels:
    app.kubernetes.io/name: towline
    app.kubernetes.io/instance: "release"
    app.kubernetes.io/managed-by: Helm
  annotations:
    example.com/role: operator
