# Every value of Tailscale's chart, as a user of that chart might have written it.
installCRDs: "true"
loginServer: https://control.example.com
oauth:
  clientId: unused
  audience: unused
oauthSecretVolume:
  csi:
    driver: secrets-store.csi.k8s.io
    readOnly: true
    volumeAttributes: {secretProviderClass: tailscale}
annotations: {reloader.stakater.com/auto: true}
imagePullSecrets: [{name: pull}]
ingressClass: {enabled: true, name: private}
apiServerProxyConfig: {mode: false, allowImpersonation: false}
operatorConfig:
  hostname: production
  defaultTags: ["tag:operator", "tag:production"]
  logging: debug
  image: {repository: tailscale/k8s-operator, tag: v1.102.5, digest: "", pullPolicy: IfNotPresent}
  annotations: {team: network}
  podAnnotations: {prometheus.io/scrape: true, prometheus.io/port: 8080}
  podLabels: {app: loses-to-the-selector, cost-centre: 12345678}
  serviceAccountAnnotations: {example.com/role: operator}
  nodeSelector: {pool: system}
  priorityClassName: system-cluster-critical
  tolerations: [{key: system, operator: Exists}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]
  resources:
    limits: {memory: 256Mi}
  podSecurityContext: {runAsUser: 1000, runAsGroup: null}
  securityContext: {}
  extraEnv:
    - {name: OPERATOR_DEFAULT_LOAD_BALANCER, value: true}
    - {name: OPERATOR_LOGGING, value: dev}
    - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
proxyConfig:
  image: {repository: tailscale/tailscale, tag: v1.102.5}
  defaultTags: tag:a,tag:b
  defaultProxyClass: standard
  firewallMode: nftables
