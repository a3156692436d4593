package v1alpha1

// Scripts and dashboards match these strings, so none of them may change.

// The condition of a Service with a proxy of its own, and its reasons.
const (
	ConditionProxyReady = "TailscaleProxyReady"

	ReasonProxyCreated = "ProxyCreated"
	ReasonProxyPending = "ProxyPending"
	ReasonProxyInvalid = "ProxyInvalid"
	ReasonProxyFailed  = "ProxyFailed"
)

// The conditions of a Service exposed through a ProxyGroup, and their reasons.
const (
	ConditionIngressSvcValid      = "TailscaleIngressSvcValid"
	ConditionIngressSvcConfigured = "TailscaleIngressSvcConfigured"

	ReasonIngressSvcValid                = "IngressSvcValid"
	ReasonIngressSvcInvalid              = "IngressSvcInvalid"
	ReasonIngressSvcConfigured           = "IngressSvcConfigured"
	ReasonIngressSvcNoBackendsConfigured = "IngressSvcNoBackendsConfigured"
)

// The conditions of an egress Service on a ProxyGroup, and their reasons.
const (
	ConditionEgressSvcValid      = "TailscaleEgressSvcValid"
	ConditionEgressSvcConfigured = "TailscaleEgressSvcConfigured"
	ConditionEgressSvcReady      = "TailscaleEgressSvcReady"

	ReasonEgressSvcValid               = "EgressSvcValid"
	ReasonEgressSvcInvalid             = "EgressSvcInvalid"
	ReasonProxyGroupNotReady           = "ProxyGroupNotReady"
	ReasonReadyToRouteTraffic          = "ReadyToRouteTraffic"
	ReasonPartiallyReadyToRouteTraffic = "PartiallyReadyToRouteTraffic"
	ReasonNotReadyToRouteTraffic       = "NotReadyToRouteTraffic"
	ReasonClusterResourcesNotReady     = "ClusterResourcesNotReady"
	ReasonNoProxiesConfigured          = "NoProxiesConfigured"
	ReasonReadinessCheckFailed         = "ReadinessCheckFailed"

	// The reason of ConditionEgressSvcConfigured is one of these prefixes
	// followed by ":ProxyGroup:<group>:Config:<SHA-256 in hex>".
	ReasonPrefixConfiguredFor       = "ConfiguredFor"
	ReasonPrefixConfigurationFailed = "ConfigurationFailed"
)

// ConditionEgressServices is the readiness gate of an egress ProxyGroup's Pods.
const ConditionEgressServices = "tailscale.com/egress-services"

// The conditions of a ProxyGroup, and their reasons.
const (
	ConditionProxyGroupReady     = "ProxyGroupReady"
	ConditionProxyGroupAvailable = "ProxyGroupAvailable"

	ReasonProxyGroupReady              = "ProxyGroupReady"
	ReasonProxyGroupAvailable          = "ProxyGroupAvailable"
	ReasonProxyGroupCreating           = "ProxyGroupCreating"
	ReasonProxyGroupCreationFailed     = "ProxyGroupCreationFailed"
	ReasonProxyGroupInvalid            = "ProxyGroupInvalid"
	ReasonProxyGroupTailnetUnavailable = "ProxyGroupTailnetUnavailable"
)

// The further conditions of a kube-apiserver ProxyGroup, and their reasons.
const (
	ConditionKubeAPIServerProxyValid      = "KubeAPIServerProxyValid"
	ConditionKubeAPIServerProxyConfigured = "KubeAPIServerProxyConfigured"

	ReasonKubeAPIServerProxyValid      = "KubeAPIServerProxyValid"
	ReasonKubeAPIServerProxyInvalid    = "KubeAPIServerProxyInvalid"
	ReasonKubeAPIServerProxyConfigured = "KubeAPIServerProxyConfigured"
	ReasonKubeAPIServerProxyNoBackends = "KubeAPIServerProxyNoBackends"
)

// The condition of a ProxyClass, and its reasons.
const (
	ConditionProxyClassReady = "ProxyClassReady"

	ReasonProxyClassValid   = "ProxyClassValid"
	ReasonProxyClassInvalid = "ProxyClassInvalid"
)

// The condition of a Connector, and its reasons.
const (
	ConditionConnectorReady = "ConnectorReady"

	ReasonConnectorCreated        = "ConnectorCreated"
	ReasonConnectorCreating       = "ConnectorCreating"
	ReasonConnectorCreationFailed = "ConnectorCreationFailed"
	ReasonConnectorInvalid        = "ConnectorInvalid"
)

// The condition of a DNSConfig, and its reasons.
const (
	ConditionNameserverReady = "NameserverReady"

	ReasonNameserverCreated         = "NameserverCreated"
	ReasonNameserverCreationFailed  = "NameserverCreationFailed"
	ReasonNameserverUnavailable     = "NameserverUnavailable"
	ReasonMultipleDNSConfigsPresent = "MultipleDNSConfigsPresent"
)

// The condition of a DNSConfig's use by the cluster, and its reasons.
const (
	ConditionClusterDNSReady = "ClusterDNSReady"

	ReasonStubServerFound   = "StubServerFound"
	ReasonStubServerMissing = "StubServerMissing"
	ReasonNoRecords         = "NoRecords"
)

// The condition of a Recorder, and its reasons.
const (
	ConditionRecorderReady = "RecorderReady"

	ReasonRecorderCreated            = "RecorderCreated"
	ReasonRecorderCreating           = "RecorderCreating"
	ReasonRecorderCreationFailed     = "RecorderCreationFailed"
	ReasonRecorderInvalid            = "RecorderInvalid"
	ReasonRecorderTailnetUnavailable = "RecorderTailnetUnavailable"
)

// The condition of a Tailnet, and its reasons.
const (
	ConditionTailnetReady = "TailnetReady"

	ReasonTailnetValid  = "TailnetValid"
	ReasonInvalidSecret = "InvalidSecret"
	ReasonInvalidOAuth  = "InvalidOAuth"
)

// The condition of a PeerRelay, and its reasons.
const (
	ConditionPeerRelayReady = "PeerRelayReady"

	ReasonPeerRelayReady     = "PeerRelayReady"
	ReasonEndpointsPending   = "EndpointsPending"
	ReasonPodsPending        = "PodsPending"
	ReasonAWSConfigInvalid   = "AWSConfigInvalid"
	ReasonTailnetUnavailable = "TailnetUnavailable"
)
