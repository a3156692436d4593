# A values file written for Tailscale's chart works here as it is. An unknown key is refused.
# Switches take true and false, with or without quotes.

# The operator's credentials. They need write access to devices, auth keys and
# Services. Leave these empty to supply the Secret operator-oauth yourself, with
# the keys client_id and client_secret.
oauth:
  clientId: ""
  clientSecret: ""
  # Set this and clientId to use workload identity. It beats clientSecret.
  audience: ""

# Any volume source that holds the files client_id and client_secret, such as a
# CSI secrets driver. It beats everything under oauth.
oauthSecretVolume: {}

# The control plane's URL. Empty means Tailscale's hosted service.
loginServer: ""

# tailscale, or headscale with its server_url in loginServer.
controlPlane: tailscale

# For Headscale 0.28 and later. See docs/operate/headscale.md.
headscale:
  # From `headscale apikeys create`. Leave it empty to supply the Secret
  # operator-headscale yourself, with the key api_key.
  apiKey: ""
  # In PEM, the private authority of the server's certificate, if it has one.
  ca: ""
  # Where shared addresses come from, such as 100.100.0.0/24. Keep it outside
  # Headscale's prefixes.v4, and give each cluster its own.
  addressRange: ""
  # Approve the routes of shared addresses and Connectors through the API.
  # Without this, list them under autoApprovers in Headscale's policy.
  approveRoutes: false
  dns:
    # The zone that names shared addresses, for Headscale's split DNS. It must
    # not be under base_domain. Empty names them beside the nodes, through the
    # extra records in the ConfigMap headscale-records.
    zone: ""
    # Where the zone is served. Defaults to the range's first usable address.
    address: ""
    # Headscale's dns.base_domain, under which devices get certificates. Empty
    # takes the domain that the first proxy reports.
    baseDomain: ""
  # A TLS Secret in the operator's namespace, for Ingresses that name none.
  # Names that it does not cover get certificates from the operator's own CA.
  wildcardSecret: ""

# How this cluster signs the Tailscale Services that it owns. It counts only on
# the first start. Empty means the ID of the Tailscale operator that ran in this
# namespace, or else a random one.
operatorID: ""

# An ACL tag that marks devices as this install's own. See docs/operate/names.md.
ownerTag: ""

# How many Tailscale Services the tailnet may have. Objects warn from four fifths
# of it. Empty means 10, as Tailscale has published, and 0 no warning.
serviceQuota: ""

# How often to look for what is this install's and that no object asks for.
# Empty means 10m, and 0s never.
sweepInterval: ""

# Send the proxies' logs to Tailscale's log service, which a tailnet with network flow logs
# requires. Empty means false, unless Towline took over proxies that sent theirs.
logUpload: ""

# Have the proxies log each request, TCP connection and UDP flow with its
# tailnet caller. The annotation towline.dev/access-log on a ProxyClass beats this.
accessLog: false

# podMonitor and alerts need the Prometheus operator's CRDs. Give each part the labels
# that your Prometheus or Grafana selects. Proxies' metrics are set in a ProxyClass.
monitoring:
  # A PodMonitor that scrapes the operator.
  podMonitor:
    enabled: false
    labels: {}
  # A PrometheusRule with the alerts.
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Let the operator read Secrets in every watched namespace, which an Ingress's
# tls[].secretName needs. With false it reads only those in its own namespace.
readTLSSecrets: true

# The namespaces whose Services, Ingresses, Gateways and Secrets the operator may read,
# besides its own. Each must exist. Empty means all.
watchNamespaces: []

# The tags and egress targets that each namespace may use; "*" stands for the
# others. What already runs with anything else is taken off the tailnet. See docs/security/tenants.md.
#   shop:
#     allowedTags: [tag:shop, "tag:shop-*"]
#     allowedEgressTargets: [10.1.0.0/16, "db-*.example-net.ts.net"]
#     # For towline.dev/address, on Headscale. A namespace may pin only these.
#     allowedAddresses: [100.101.0.0/28]
#     # Where its OIDCClients may send users.
#     allowedRedirectHosts: ["shop-*.example-net.ts.net"]
tenants: {}

# An OpenID Connect provider for the tailnet's users. See docs/guides/single-sign-on.md.
singleSignOn:
  # The ingress ProxyGroup that serves it, and that alone can sign. Empty turns it off.
  proxyGroup: ""
  # The namespaces that may have OIDCClients, or "*" for all. Each must exist.
  # The operator may create and replace Secrets there.
  namespaces: []
  # The first label of the issuer's name.
  hostname: login
  # Its tags on Tailscale. Empty means proxyConfig.defaultTags.
  tags: []
  # Pins its address on Headscale.
  address: ""

# Install and upgrade the CRDs. Uninstalling the chart leaves them in place,
# because deleting a CRD deletes every object of its kind.
installCRDs: true

# The IngressClass that the operator serves. With enabled false, create it yourself.
ingressClass:
  enabled: true
  name: tailscale

# The Gateway API, served whenever its CRDs are installed. With enabled false the
# operator has no rights over its kinds, nor over ConfigMaps and Namespaces.
gateway:
  enabled: true
  # The GatewayClass that the operator creates. With "" it creates none.
  className: tailscale

# Replaces "operator" in the names of the Deployment, its account and roles, and the Secrets
# operator-oauth and operator-headscale. Workload identity depends on the account's name.
fullnameOverride: ""

# The same, with the name <release>-<nameOverride>, or the release's if that contains it.
nameOverride: ""

# Annotations of the operator's Deployment.
annotations: {}

# Pull Secrets of the operator, the proxies and the nameserver. A ProxyClass can add more.
imagePullSecrets: []

operatorConfig:
  # One replica leads and the others stand by. Proxies serve without any.
  replicas: 1

  # No image is published: build one with `make image PUSH=...` and name it here.
  # A repository of Tailscale's own is ignored, with its tag and digest.
  image:
    repository: towline
    # Defaults to the chart's appVersion.
    tag: ""
    # Beats the tag.
    digest: ""
    pullPolicy: Always

  # info, debug or dev.
  logging: info

  # The name of the device that apiServerProxyConfig.mode asks for. The operator
  # itself does not join the tailnet.
  hostname: tailscale-operator
  # That device's tags. On Headscale, namespaces may use the tags that these own in the policy.
  defaultTags:
    - tag:k8s-operator

  # Ingress ProxyGroups share one ACME account for each tailnet, and each can then get and revoke
  # the others' certificates. A group's annotation tailscale.com/share-acme-account beats this.
  sharedACMEAccountKey: false

  # This and the next seven are for the operator alone. A ProxyClass sets those of proxies.
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations: []
  priorityClassName: ""
  # If empty, the operator requests 10m of CPU and 128 MiB, with no limits.
  resources: {}
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}

  # These replace the chart's variables of the same name.
  extraEnv: []

  # The defaults pass the restricted Pod Security level. Your keys are merged
  # over them, and null removes one. The user is the image's, or on OpenShift the namespace's.
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
  # The same, for the container.
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]

proxyConfig:
  # Proxies run the operator's image unless this names another Towline image.
  image:
    repository: ""
    tag: ""
    digest: ""

  # The ACL tags of proxies whose object names none, separated by commas. The
  # credentials' tag must own each of them.
  defaultTags: tag:k8s

  # The ProxyClass of Services, Ingresses, Gateways and ProxyGroups that name none.
  defaultProxyClass: ""

  # A new image replaces the Pods of one ProxyGroup or standalone proxy first,
  # then of this many at a time, and stops at a failure. Empty means 3.
  upgradeBatch: ""

  pool:
    # Above 0, standalone Services, Ingresses and Gateways share this many Pods,
    # and keep a device each. Those with a ProxyClass of their own stay out.
    replicas: 0

  # Accepted and ignored: proxies forward in user space, or with nftables on the kernel path.
  firewallMode: auto

nameserverConfig:
  # The requests and limits of a DNSConfig's nameserver. Empty means requests
  # of 10m CPU and 32Mi of memory.
  resources: {}

apiServerProxyConfig:
  # Serves the Kubernetes API at operatorConfig.hostname. "true" impersonates the
  # caller's tailnet identity, "noauth" passes on the caller's own credentials.
  mode: "false"
  # Lets ProxyGroups of type kube-apiserver impersonate. The mode "true" does too.
  allowImpersonation: "false"
