// Package names holds the annotations, labels, finalizers and object names
// that users, their tools and earlier releases rely on.
package names

// Annotations that users put on their objects.
const (
	AnnotationExpose         = "tailscale.com/expose"
	AnnotationHostname       = "tailscale.com/hostname"
	AnnotationTags           = "tailscale.com/tags"
	AnnotationTailnetIP      = "tailscale.com/tailnet-ip"
	AnnotationTailnetIPOld   = "tailscale.com/ts-tailnet-target-ip"
	AnnotationTailnetFQDN    = "tailscale.com/tailnet-fqdn"
	AnnotationProxyGroup     = "tailscale.com/proxy-group"
	AnnotationProxyClass     = "tailscale.com/proxy-class" // also read as a label
	AnnotationFunnel         = "tailscale.com/funnel"
	AnnotationHTTPRedirect   = "tailscale.com/http-redirect"
	AnnotationHTTPEndpoint   = "tailscale.com/http-endpoint"
	AnnotationClusterTraffic = "tailscale.com/experimental-forward-cluster-traffic-via-ingress"
	AnnotationProxyProtocol  = "towline.dev/proxy-protocol"
	AnnotationPodPorts       = "towline.dev/pod-ports"
	AnnotationAccessLog      = "towline.dev/access-log"
	AnnotationAddress        = "towline.dev/address"
	AnnotationDatapath       = "towline.dev/datapath"
	AnnotationKeepDevice     = "towline.dev/keep-device"
)

// Labels on the objects that the operator makes.
const (
	LabelManaged         = "tailscale.com/managed"
	LabelParent          = "tailscale.com/parent-resource"
	LabelParentNamespace = "tailscale.com/parent-resource-ns"
	LabelParentType      = "tailscale.com/parent-resource-type"
	LabelSecretType      = "tailscale.com/secret-type"
	LabelProxyGroup      = "tailscale.com/proxy-group"
	LabelDomain          = "tailscale.com/domain"
	LabelServiceType     = "tailscale.com/svc-type"
	LabelRelayReplica    = "tailscale.com/peer-relay-replica"
	LabelMetricsTarget   = "tailscale.com/metrics-target"
	// LabelFleet names the fleet that an object is part of, or that serves an Exposure.
	LabelFleet = "towline.dev/fleet"
	// LabelPart tells a fleet's objects of one kind apart.
	LabelPart = "towline.dev/part"
)

// Values of LabelSecretType.
const (
	SecretTypeState  = "state"
	SecretTypeConfig = "config"
	SecretTypeCerts  = "certs"
)

// Values of LabelParentType.
const (
	ParentService    = "svc"
	ParentIngress    = "ingress"
	ParentConnector  = "connector"
	ParentNameserver = "nameserver"
	ParentProxyGroup = "proxygroup"
	ParentPeerRelay  = "peerrelay"
	ParentRecorder   = "recorder"
	ParentOperator   = "operator"
)

// Finalizers.
const (
	Finalizer             = "tailscale.com/finalizer"
	FinalizerGroupIngress = "tailscale.com/ingress-pg-finalizer"
	FinalizerGroupService = "tailscale.com/service-pg-finalizer"
	FinalizerAPIServer    = "tailscale.com/kube-apiserver-finalizer"
	FinalizerExposure     = "towline.dev/cleanup"
	// FinalizerTailnetSecret is on each Secret that a Tailnet names.
	FinalizerTailnetSecret = "towline.dev/tailnet-credentials"
)

const (
	// LoadBalancerClass is the spec.loadBalancerClass that the operator serves.
	LoadBalancerClass = "tailscale"
	// IngressController is the controller that the IngressClass must name.
	IngressController = "tailscale.com/ts-ingress"
	// ImpersonatingAccount is the ServiceAccount that the chart allows to
	// impersonate, and that all API server proxies in auth mode share.
	ImpersonatingAccount = "kube-apiserver-auth-proxy"
	// EventSource is the source of the operator's events.
	EventSource = "tailscale-operator"
	// EgressGate is the readiness gate on the Pods of an egress group.
	EgressGate = "tailscale.com/egress-services"
)
