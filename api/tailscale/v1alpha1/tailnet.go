package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=tn
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type == "TailnetReady")].reason`

// Tailnet gives the operator access to a further tailnet. ProxyGroups,
// Connectors, Recorders and PeerRelays join it by naming it in spec.tailnet.
type Tailnet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	// spec is what you ask for.
	Spec TailnetSpec `json:"spec"`

	// status is what the operator last observed.
	Status TailnetStatus `json:"status,omitempty,omitzero"`
}

// Conditions returns the status conditions, for reading or editing in place.
func (t *Tailnet) Conditions() *[]metav1.Condition { return &t.Status.Conditions }

// +kubebuilder:object:root=true

// TailnetList is a list of Tailnet objects.
type TailnetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Tailnet `json:"items"`
}

// TailnetSpec says how to reach a tailnet's control plane.
type TailnetSpec struct {
	// loginUrl is the control plane's URL. Empty means Tailscale's hosted
	// service, whatever the operator's own login server is.
	LoginURL string `json:"loginUrl,omitempty"`

	// credentials let the operator manage the tailnet.
	Credentials TailnetCredentials `json:"credentials"`
}

// TailnetCredentials says where a tailnet's credentials are kept.
type TailnetCredentials struct {
	// secretName names a Secret in the operator's namespace. It holds client_id with either
	// client_secret (an OAuth client) or audience (workload identity), or else Headscale's api_key.
	SecretName string `json:"secretName"`
}

// TailnetStatus is the observed state of a Tailnet.
type TailnetStatus struct {
	// conditions holds TailnetReady.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
