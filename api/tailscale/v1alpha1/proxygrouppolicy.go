package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Namespaced,shortName=pgp
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// ProxyGroupPolicy limits which ProxyGroups the Services, Ingresses and Gateways
// of its namespace may name. The policies of a namespace add up, and a namespace
// with none may name any group.
type ProxyGroupPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	// spec is what you ask for.
	Spec ProxyGroupPolicySpec `json:"spec"`

	// status is what the operator last observed.
	Status ProxyGroupPolicyStatus `json:"status,omitempty,omitzero"`
}

// Conditions returns the status conditions, for reading or editing in place.
func (p *ProxyGroupPolicy) Conditions() *[]metav1.Condition { return &p.Status.Conditions }

// +kubebuilder:object:root=true

// ProxyGroupPolicyList is a list of ProxyGroupPolicy objects.
type ProxyGroupPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ProxyGroupPolicy `json:"items"`
}

// ProxyGroupPolicySpec lists the allowed ProxyGroups.
type ProxyGroupPolicySpec struct {
	// ingress names the groups allowed for ingress. Empty allows none.
	Ingress []string `json:"ingress,omitempty"`

	// egress names the groups allowed for egress. Empty allows none.
	Egress []string `json:"egress,omitempty"`
}

// ProxyGroupPolicyStatus is the observed state of a ProxyGroupPolicy.
type ProxyGroupPolicyStatus struct {
	// conditions describe the state of the policy.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
