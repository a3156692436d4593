// Package names holds the annotations, labels, finalizers and object names
// that users, their tools and earlier releases rely on.
package names

import "strings"

// IsOurKey reports whether an annotation, label or finalizer is under Tailscale's domain or Towline's.
func IsOurKey(key string) bool {
	return strings.HasPrefix(key, "tailscale.com/") || strings.HasPrefix(key, "towline.dev/")
}

// Annotations that users put on their objects. Their comments are the text of docs/reference/annotations.md.
const (
	// "true" exposes a Service of any type.
	AnnotationExpose = "tailscale.com/expose"
	// The tailnet name of a Service or Gateway: one DNS label. The default is
	// <namespace>-<name>, and for a Gateway <namespace>-<name>-gateway.
	AnnotationHostname = "tailscale.com/hostname"
	// The ACL tags of a Service, Ingress or Gateway, separated by commas. The default is the Helm
	// value proxyConfig.defaultTags. An edit retags in place. Egress through a ProxyGroup has the group's tags.
	AnnotationTags = "tailscale.com/tags"
	// Makes a Service lead to this address in the tailnet, or behind a subnet router.
	AnnotationTailnetIP = "tailscale.com/tailnet-ip"
	// The old spelling of tailscale.com/tailnet-ip. It does not work with a ProxyGroup.
	AnnotationTailnetIPOld = "tailscale.com/ts-tailnet-target-ip"
	// Makes a Service lead to this full MagicDNS name.
	AnnotationTailnetFQDN = "tailscale.com/tailnet-fqdn"
	// The ProxyGroup that serves a Service, Ingress or Gateway. Without it, the object is standalone: it gets a device of its own.
	AnnotationProxyGroup = "tailscale.com/proxy-group"
	// The ProxyClass of a standalone Service, Ingress or Gateway. It is also read as a label, which wins.
	// The default is the Helm value proxyConfig.defaultProxyClass, and an empty value means none.
	AnnotationProxyClass = "tailscale.com/proxy-class"
	// "true" also opens a standalone Ingress to the internet, or a standalone Gateway's HTTPS listeners on port 443.
	AnnotationFunnel = "tailscale.com/funnel"
	// "true" makes port 80 of an Ingress or Gateway answer with a 301 to HTTPS, unless a listener has that port.
	AnnotationHTTPRedirect = "tailscale.com/http-redirect"
	// "enabled" serves the routes of an Ingress on a ProxyGroup on port 80 too. It beats the redirect.
	AnnotationHTTPEndpoint = "tailscale.com/http-endpoint"
	// "true" also serves a standalone Ingress or Gateway on its proxy Pod's addresses.
	AnnotationClusterTraffic = "tailscale.com/experimental-forward-cluster-traffic-via-ingress"
	// "v2" starts each TCP connection to an exposed Service's backends with a PROXY protocol header.
	AnnotationProxyProtocol = "towline.dev/proxy-protocol"
	// "true" on a Service sends its traffic to its cluster IP and not to its endpoints, as a service mesh may need.
	AnnotationUseClusterIP = "towline.dev/use-cluster-ip"
	// "true" on an Ingress sends each backend its Service's name as the Host, by which a service mesh routes.
	AnnotationUseServiceHost = "towline.dev/use-service-host"
	// Pins the Pod ports of an egress Service on a ProxyGroup: port=podPort or port/UDP=podPort, separated by commas.
	AnnotationPodPorts = "towline.dev/pod-ports"
	// "true" or "false" on a ProxyClass beats the Helm value accessLog.
	AnnotationAccessLog = "towline.dev/access-log"
	// On Headscale, pins the shared IPv4 address of a Service, Ingress or Gateway on a ProxyGroup.
	AnnotationAddress = "towline.dev/address"
	// "kernel" on a ProxyClass chooses the kernel path. The default is "userspace".
	AnnotationDatapath = "towline.dev/datapath"
	// "true" keeps the device of a Connector, or of a standalone Service, Ingress or Gateway, when the object is deleted.
	AnnotationKeepDevice = "towline.dev/keep-device"
	// "true" on a StatefulSet's headless Service gives each of its Pods a tailnet name.
	AnnotationExposePods = "towline.dev/expose-pods"
	// Each new value on an Ingress, a Gateway or a kube-apiserver ProxyGroup has a failed order of its certificate tried again at once.
	AnnotationRetryCertificate = "towline.dev/retry-certificate"
	// "true" or "false" on an ingress ProxyGroup beats the Helm value operatorConfig.sharedACMEAccountKey.
	AnnotationShareACMEAccount = "tailscale.com/share-acme-account"
)

// LabelPodsOf marks the Service of one Pod, and names the headless Service that asked for it.
const LabelPodsOf = "towline.dev/pods-of"

// AnnotationProblem is written by the operator, on an Ingress while it has a problem.
const AnnotationProblem = "towline.dev/problem"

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
	ParentService     = "svc"
	ParentIngress     = "ingress"
	ParentConnector   = "connector"
	ParentNameserver  = "nameserver"
	ParentProxyGroup  = "proxygroup"
	ParentPeerRelay   = "peerrelay"
	ParentRecorder    = "recorder"
	ParentOperator    = "operator"
	ParentGroupPolicy = "proxygrouppolicy"
	ParentSweep       = "sweep"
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
	// NodeSilent is a condition of those Pods. It is true from before Kubernetes finds their Node lost.
	NodeSilent = "towline.dev/node-silent"
)
