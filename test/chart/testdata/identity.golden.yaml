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
  settings: "[{\"name\":\"OPERATOR_OWNER_TAG\",\"value\":\"tag:towline\"},{\"name\":\"OPERATOR_SECRET\",\"value\":\"operator\"}]"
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
    towline.dev/pod-management: Parallel
spec:
  replicas: 2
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
    spec:
      serviceAccountName: "operator"
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: "towline:v0.1.0"
          imagePullPolicy: Always
          args: [operator]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: APISERVER_PROXY
              value: "false"
            - name: CLIENT_ID
              value: client
            - name: OPERATOR_GATEWAY_API
              value: "true"
            - name: OPERATOR_GATEWAY_CLASS_NAME
              value: tailscale
            - name: OPERATOR_HOSTNAME
              value: tailscale-operator
            - name: OPERATOR_ID
              value: nABC123
            - name: OPERATOR_INGRESS_CLASS_NAME
              value: tailscale
            - name: OPERATOR_INITIAL_TAGS
              value: tag:k8s-operator
            - name: OPERATOR_LOGGING
              value: info
            - name: OPERATOR_LOG_UPLOAD
              value: "true"
            - name: OPERATOR_NAMESPACE
              value: tailnet
            - name: OPERATOR_OWNER_TAG
              value: tag:towline
            - name: OPERATOR_READ_TLS_SECRETS
              value: "false"
            - name: OPERATOR_SECRET
              value: operator
            - name: OPERATOR_SERVICE_ACCOUNT_NAME
              value: operator
            - name: PROXY_FIREWALL_MODE
              value: auto
            - name: PROXY_IMAGE
              value: towline:v0.1.0
            - name: PROXY_TAGS
              value: tag:k8s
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
            requests:
              cpu: 10m
              memory: 128Mi
          volumeMounts:
            - name: identity-token
              mountPath: /var/run/secrets/tailscale/serviceaccount
              readOnly: true
      volumes:
        - name: identity-token
          projected:
            sources:
              - serviceAccountToken:
                  audience: "api.tailscale.com/client"
                  expirationSeconds: 3600
                  path: token
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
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
        - key: node.kubernetes.io/unreachable
          operator: Exists
          effect: NoExecute
          tolerationSeconds: 5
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
