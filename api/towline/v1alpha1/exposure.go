package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Exposure says which fleet of proxies serves something, under which tailnet
// identity, and what it does with the traffic. It holds no secret. It exists,
// with its finalizer, before anything is claimed for it in the tailnet.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Fleet",type=string,JSONPath=`.spec.fleet`
// +kubebuilder:printcolumn:name="Pool",type=string,JSONPath=`.metadata.labels.towline\.dev/pool-pod`
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.status.fqdn`
// +kubebuilder:printcolumn:name="Serving",type=integer,JSONPath=`.status.serving`
// +kubebuilder:printcolumn:name="Problem",type=string,JSONPath=`.status.problem.reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Exposure struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ExposureSpec `json:"spec"`
	// +optional
	Status ExposureStatus `json:"status,omitzero"`
}

// ExposureList is a list of Exposures.
//
// +kubebuilder:object:root=true
type ExposureList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Exposure `json:"items"`
}

// ExposureSpec has one job, and an identity that suits it. One without a job is
// made only to be deleted, which removes what its identity has in the tailnet.
//
// +kubebuilder:validation:XValidation:rule="[has(self.http), has(self.forward), has(self.egress), has(self.router), has(self.wideEgress)].filter(job, job).size() <= 1",message="set only one job: http, forward, egress, router or wideEgress"
// +kubebuilder:validation:XValidation:rule="!has(self.shared) || !has(self.device) && !has(self.egress) && !has(self.router)",message="a shared address serves http or forward, and has no device"
// +kubebuilder:validation:XValidation:rule="has(self.shared) || has(self.device) || has(self.egress)",message="only egress through a group has neither a device nor a shared address"
// +kubebuilder:validation:XValidation:rule="has(self.device) || !has(self.http) || !has(self.http.funnel) && !has(self.http.onPodIP)",message="funnel and onPodIP need a device"
type ExposureSpec struct {
	// Source is the user's object that this was translated from.
	Source Source `json:"source"`
	// Fleet names the StatefulSet that serves it: a ProxyGroup's, or with
	// Device a private one.
	Fleet string `json:"fleet"`
	// Tailnet names a Tailnet resource. Empty means the operator's own.
	Tailnet string `json:"tailnet,omitempty"`

	Device *Device `json:"device,omitempty"`
	Shared *Shared `json:"shared,omitempty"`

	HTTP    *HTTP    `json:"http,omitempty"`
	Forward *Forward `json:"forward,omitempty"`
	Egress  *Egress  `json:"egress,omitempty"`
	Router  *Router  `json:"router,omitempty"`

	WideEgress *WideEgress `json:"wideEgress,omitempty"`
}

// SourceKind is the kind of a user's object.
// +kubebuilder:validation:Enum=Service;Ingress;Connector;ProxyGroup;Operator;Gateway;TailnetEgress
type SourceKind string

// The kinds that are translated into Exposures.
const (
	SourceService   SourceKind = "Service"
	SourceIngress   SourceKind = "Ingress"
	SourceConnector SourceKind = "Connector"
	SourceGateway   SourceKind = "Gateway"
	// SourceTailnetEgress is the one kind whose job is WideEgress.
	SourceTailnetEgress SourceKind = "TailnetEgress"
	// SourceProxyGroup is a group of type kube-apiserver, or the one that serves single sign-on.
	SourceProxyGroup SourceKind = "ProxyGroup"
	// SourceOperator is no object: the operator's settings ask for the Exposure.
	SourceOperator SourceKind = "Operator"
)

// Source identifies a user's object.
type Source struct {
	Kind      SourceKind `json:"kind"`
	Namespace string     `json:"namespace,omitempty"`
	Name      string     `json:"name"`
	UID       types.UID  `json:"uid,omitempty"`
}

// String gives the source as messages name it, such as "Ingress shop/web".
func (s Source) String() string {
	if s.Namespace == "" {
		return string(s.Kind) + " " + s.Name
	}
	return string(s.Kind) + " " + s.Namespace + "/" + s.Name
}

// Device asks for a private fleet, each replica a tailnet device of its own.
type Device struct {
	// Hostnames has one entry for each replica.
	Hostnames []string `json:"hostnames,omitempty"`
	// Tags are the devices' ACL tags.
	Tags []string `json:"tags,omitempty"`
	// ProxyClass is laid over the fleet's workload.
	ProxyClass string `json:"proxyClass,omitempty"`
	// Keep leaves the device and its state in place on deletion, for the
	// next object of this name.
	Keep bool `json:"keep,omitempty"`
	// Pool runs the one device in a Pod of the pool, while there is a pool.
	// The label towline.dev/pool-pod then names that Pod.
	Pool bool `json:"pool,omitempty"`
}

// Shared asks for one address that every replica of a ProxyGroup serves, and
// that other clusters may serve too.
type Shared struct {
	// Hostname is the first label of the address's DNS name.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a new hostname is a new Exposure"
	Hostname string `json:"hostname"`
	// Address pins the IPv4 address, on a control plane without Services.
	Address string `json:"address,omitempty"`
	// Tags are the address's ACL tags, in the user's order.
	Tags []string `json:"tags,omitempty"`
	// Exclusive keeps every other cluster and source from sharing the address.
	Exclusive bool `json:"exclusive,omitempty"`
}

// ExposureStatus is written by the operator, from the control plane and from
// the reports of the fleet's current Pods.
type ExposureStatus struct {
	// ObservedGeneration is the generation that the counts and Problem describe.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// FQDN is the identity's DNS name, without the final dot. With several
	// devices it is the first one's.
	FQDN string `json:"fqdn,omitempty"`
	// Addresses are the identity's tailnet addresses, IPv4 first. Proxies
	// serve a shared address only while they are set.
	Addresses []string `json:"addresses,omitempty"`
	// Routed says that a shared address is served as a route to it, because
	// the control plane has no Services. This status is then its only record.
	Routed bool `json:"routed,omitempty"`
	// Devices lists the logged-in devices of a private fleet, by ordinal.
	Devices []DeviceStatus `json:"devices,omitempty"`

	// Certificates are the Secrets, in the operator's namespace, that proxies
	// serve. A private fleet's certificate for its own name is not listed: it
	// lives in the device's state Secret.
	Certificates []Certificate `json:"certificates,omitempty"`
	// SigningKeys is set for a site that signs its callers' identity.
	SigningKeys *SigningKeys `json:"signingKeys,omitempty"`

	// ClusterName is the DNS name under which Pods reach an egress target.
	// For a WideEgress it leads only to the health port of the egress pool.
	ClusterName string `json:"clusterName,omitempty"`
	// Peers is how many peers of a WideEgress have an address in the cluster.
	Peers int32 `json:"peers,omitempty"`
	// Resolved are the addresses that proxies found for the name in Forward.Hosts.
	Resolved []string `json:"resolved,omitempty"`

	// Replicas is how many replicas the fleet should have.
	Replicas int32 `json:"replicas,omitempty"`
	// Serving is how many of them confirm that they serve this generation.
	Serving int32 `json:"serving,omitempty"`
	// Published turns true when a replica first serves this identity, and
	// stays so while the identity exists, so that DNS records do not flap.
	Published bool `json:"published,omitempty"`
	// CertificateExpiry is when the certificate being served expires. It is
	// unset until HTTPS is served.
	CertificateExpiry *metav1.Time `json:"certificateExpiry,omitempty"`
	// Problem is the first thing that is wrong, or that is being waited for.
	Problem *Problem `json:"problem,omitempty"`
}

// DeviceStatus is one logged-in device.
type DeviceStatus struct {
	FQDN      string   `json:"fqdn"`
	Addresses []string `json:"addresses,omitempty"`
}

// Certificate points proxies to a TLS Secret.
type Certificate struct {
	// Secret is the Secret's name.
	Secret string `json:"secret"`
	// CopyOf is the user's Secret that it holds, if any.
	CopyOf *SecretRef `json:"copyOf,omitempty"`
	// Hash changes with the Secret's content. It is empty until there is any.
	Hash string `json:"hash,omitempty"`
	// Issuer names the Pod that orders and renews the certificate for FQDN.
	// It is empty for a certificate that comes from elsewhere.
	Issuer string `json:"issuer,omitempty"`
	// NotBefore is the earliest time for the next order. It carries the
	// authority's Retry-After across restarts and changes of issuer.
	NotBefore *metav1.Time `json:"notBefore,omitempty"`
}

// Problem is a cause and its fix, worded for the owner of the source object.
type Problem struct {
	Reason Reason `json:"reason"`
	// Message names the cause and the fix.
	Message string `json:"message"`
	// Severity says how much it matters. Empty means Failure.
	Severity Severity `json:"severity,omitempty"`
}

// Reason names a Problem in one CamelCase word, and is the reason of its event.
type Reason string

// Severity grades a Problem.
// +kubebuilder:validation:Enum=Waiting;Notice
type Severity string

const (
	// Failure means that traffic does not flow as asked.
	Failure Severity = ""
	// Waiting is an expected step on the way to serving.
	Waiting Severity = "Waiting"
	// Notice is worth a warning, but traffic flows.
	Notice Severity = "Notice"
)

// Error makes a Problem usable as an error.
func (p *Problem) Error() string { return p.Message }

// Blocks reports whether p, which may be nil, keeps traffic from flowing.
func (p *Problem) Blocks() bool { return p != nil && p.Severity != Notice }

// Ready reports whether a live proxy serves the current generation, its endpoints aside, and
// nothing is known to keep traffic from flowing.
func (e *Exposure) Ready() bool {
	s := e.Status
	observed := s.ObservedGeneration >= e.OldestEquivalentGeneration() && s.ObservedGeneration <= e.Generation
	return observed && s.Serving > 0 && !s.Problem.Blocks()
}

// RoutedName gives the DNS record of a shared address that Towline must name itself.
func (e *Exposure) RoutedName() (fqdn, address string, ok bool) {
	if s := e.Status; s.Routed && s.FQDN != "" && len(s.Addresses) > 0 && e.DeletionTimestamp == nil {
		return s.FQDN, s.Addresses[0], true
	}
	return "", "", false
}
