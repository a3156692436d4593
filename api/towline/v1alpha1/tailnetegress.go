package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=tailnetegresses,shortName=te
// +kubebuilder:printcolumn:name="Peers",type=integer,JSONPath=`.status.peers`
// +kubebuilder:printcolumn:name="Pods",type=integer,JSONPath=`.status.pods`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type == "Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type == "Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// TailnetEgress lets Pods of its namespace reach many hosts of the tailnet, under tags of their own.
type TailnetEgress struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is what you ask for.
	Spec TailnetEgressSpec `json:"spec"`

	// status is what the operator last observed.
	Status TailnetEgressStatus `json:"status,omitempty,omitzero"`
}

// Conditions returns the status conditions, for reading or editing in place.
func (t *TailnetEgress) Conditions() *[]metav1.Condition { return &t.Status.Conditions }

// +kubebuilder:object:root=true

// TailnetEgressList is a list of TailnetEgress objects.
type TailnetEgressList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TailnetEgress `json:"items"`
}

// TailnetEgressSpec says which Pods may reach what, and as whom.
type TailnetEgressSpec struct {
	// tags are who the Pods are in the tailnet's policy. Defaults to the Helm value proxyConfig.defaultTags.
	Tags []string `json:"tags,omitempty"`

	// podSelector picks the Pods of this namespace that may use it. Defaults to all.
	PodSelector metav1.LabelSelector `json:"podSelector,omitempty,omitzero"`

	// to lists what they may reach. Any one entry is enough.
	// +kubebuilder:validation:MinItems=1
	To []EgressTarget `json:"to"`

	// exitNode, a name or tailnet address, carries what to matches and no peer routes.
	ExitNode string `json:"exitNode,omitempty"`

	// ports are all that they may reach. Without any, every port is open, through the proxy only.
	Ports []TargetPort `json:"ports,omitempty"`
}

// EgressTarget has exactly one of its fields.
type EgressTarget struct {
	// tag matches the peers that have it.
	Tag string `json:"tag,omitempty"`

	// name matches a full DNS name. A * stands for any text within one label.
	Name string `json:"name,omitempty"`

	// cidr matches a range of addresses, through the proxy only.
	CIDR string `json:"cidr,omitempty"`
}

// TargetPort is a port of every target.
type TargetPort struct {
	// name is the port's name in the headless Service. Defaults to one like tcp-9100.
	Name string `json:"name,omitempty"`

	// protocol defaults to TCP.
	// +kubebuilder:validation:Enum=TCP;UDP
	Protocol corev1.Protocol `json:"protocol,omitempty"`

	// port is the number that Pods dial.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port"`
}

// ConditionReady is the one condition of a TailnetEgress or an OIDCClient.
const ConditionReady = "Ready"

// TailnetEgressStatus is what a TailnetEgress gives now.
type TailnetEgressStatus struct {
	// conditions has Ready, whose reason names the cause while it is false.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// peers is how many peers have a name in the cluster.
	// +optional
	Peers int32 `json:"peers"`

	// pods is how many Pods may use it.
	// +optional
	Pods int32 `json:"pods"`

	// devices are the MagicDNS names of the devices that the tailnet sees as the callers.
	Devices []string `json:"devices,omitempty"`
}
