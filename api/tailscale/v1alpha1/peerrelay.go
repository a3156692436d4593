package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=pr
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type == "PeerRelayReady")].reason`
// +kubebuilder:printcolumn:name="Endpoints",type=string,JSONPath=`.status.endpoints[*].address`

// PeerRelay runs devices that relay traffic for peers which cannot connect
// directly. Each replica has a public UDP load balancer of its own.
type PeerRelay struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	// spec is what you ask for.
	Spec PeerRelaySpec `json:"spec"`

	// status is what the operator last observed.
	Status PeerRelayStatus `json:"status,omitempty,omitzero"`
}

// Conditions returns the status conditions, for reading or editing in place.
func (p *PeerRelay) Conditions() *[]metav1.Condition { return &p.Status.Conditions }

// +kubebuilder:object:root=true

// PeerRelayList is a list of PeerRelay objects.
type PeerRelayList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PeerRelay `json:"items"`
}

// PeerRelaySpec describes a set of relays.
// +kubebuilder:validation:XValidation:rule="!has(self.aws) || !has(self.aws.elasticIPs) || self.aws.elasticIPs.size() >= self.replicas",message="each replica needs an entry in aws.elasticIPs: add entries or lower replicas"
type PeerRelaySpec struct {
	// replicas is the number of relays.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`

	// hostnamePrefix names the devices <hostnamePrefix>-0, <hostnamePrefix>-1
	// and so on. Defaults to the PeerRelay's name.
	// +kubebuilder:validation:Pattern=`^[a-z0-9][a-z0-9-]{0,61}$`
	HostnamePrefix string `json:"hostnamePrefix,omitempty"`

	// tags are the ACL tags of the devices. Editing them retags the devices.
	// The operator's own tag must own each of them.
	// Defaults to the operator's proxy tags, normally tag:k8s.
	// +kubebuilder:validation:items:Pattern=`^tag:[a-zA-Z][a-zA-Z0-9-]*$`
	Tags []string `json:"tags,omitempty"`

	// proxyClass names a ProxyClass to lay over the Pods. The operator's default
	// class does not apply.
	ProxyClass string `json:"proxyClass,omitempty"`

	// service configures each replica's LoadBalancer Service.
	Service *PeerRelayService `json:"service,omitempty"`

	// aws gives the load balancers fixed addresses on Amazon Web Services.
	AWS *PeerRelayAWS `json:"aws,omitempty"`

	// tailnet names the Tailnet to join. Empty means the operator's own
	// tailnet. It cannot be changed.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="tailnet is immutable: delete the PeerRelay and create it again"
	Tailnet string `json:"tailnet,omitempty"`
}

// PeerRelayService configures the relays' LoadBalancer Services.
type PeerRelayService struct {
	// annotations are added to each Service.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// PeerRelayAWS holds the settings for Amazon Web Services.
type PeerRelayAWS struct {
	// elasticIPs has one entry for each replica, in the replicas' order.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	ElasticIPs []ElasticIP `json:"elasticIPs"`
}

// ElasticIP is a fixed public address and the subnet to attach it in.
type ElasticIP struct {
	// allocationID identifies the Elastic IP.
	// +kubebuilder:validation:Pattern=`^eipalloc-[0-9a-f]+$`
	AllocationID string `json:"allocationID"`

	// subnetID identifies the public subnet of the load balancer.
	// +kubebuilder:validation:Pattern=`^subnet-[0-9a-f]+$`
	SubnetID string `json:"subnetID"`
}

// PeerRelayStatus is the observed state of a PeerRelay.
type PeerRelayStatus struct {
	// conditions holds PeerRelayReady.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// endpoints are the public addresses of the replicas.
	// +listType=map
	// +listMapKey=replica
	// +listMapKey=address
	Endpoints []PeerRelayEndpoint `json:"endpoints,omitempty"`
}

// PeerRelayEndpoint is one public address of one replica.
type PeerRelayEndpoint struct {
	// replica is the replica's ordinal, from 0.
	Replica int32 `json:"replica"`

	// address is the load balancer's address.
	Address string `json:"address"`

	// port is the UDP port.
	Port int32 `json:"port"`
}
