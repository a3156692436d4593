package v1alpha1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Client ID",type=string,JSONPath=`.status.clientID`
// +kubebuilder:printcolumn:name="Issuer",type=string,JSONPath=`.status.issuer`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type == "Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type == "Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// OIDCClient lets an app log users in by their tailnet identity, and gives it a Secret with its settings.
type OIDCClient struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is what you ask for.
	Spec OIDCClientSpec `json:"spec"`

	// status is what the operator last observed.
	Status OIDCClientStatus `json:"status,omitempty,omitzero"`
}

// Conditions returns the status conditions, for reading or editing in place.
func (c *OIDCClient) Conditions() *[]metav1.Condition { return &c.Status.Conditions }

// ClientID is unique, as a namespace's name has no dot.
func (c *OIDCClient) ClientID() string { return c.Name + "." + c.Namespace }

// SecretName names the app's Secret.
func (c *OIDCClient) SecretName() string { return cmp.Or(c.Spec.SecretName, c.Name+"-oidc") }

// +kubebuilder:object:root=true

// OIDCClientList is a list of OIDCClient objects.
type OIDCClientList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []OIDCClient `json:"items"`
}

// OIDCClientSpec says where an app takes its users back, and who they may be.
//
// +kubebuilder:validation:XValidation:rule="has(self.secretName) ? has(oldSelf.secretName) && self.secretName == oldSelf.secretName : !has(oldSelf.secretName)",message="secretName cannot change: delete the OIDCClient and create it again"
type OIDCClientSpec struct {
	// redirectURIs are the app's callback URLs. A login must name one of them exactly.
	// +kubebuilder:validation:MinItems=1
	RedirectURIs []string `json:"redirectURIs"`

	// allow, if set, refuses every user whom it does not name. Otherwise all who reach the issuer log in.
	Allow *AllowedUsers `json:"allow,omitempty"`

	// secretName is the Secret that the operator makes. Defaults to the client's name with -oidc, and cannot change.
	// +kubebuilder:validation:MaxLength=253
	SecretName string `json:"secretName,omitempty"`
}

// AllowedUsers admits a user who matches any entry. With none it admits nobody.
type AllowedUsers struct {
	// users are logins such as alice@example.com, or *@example.com.
	Users []string `json:"users,omitempty"`

	// groups are those that the capability towline.dev/cap/sso grants.
	Groups []string `json:"groups,omitempty"`
}

// OIDCClientStatus is what an app is given.
type OIDCClientStatus struct {
	// conditions has Ready, whose reason names the cause while it is false.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// clientID is the client's name, a dot and its namespace.
	ClientID string `json:"clientID,omitempty"`

	// issuer is the URL of the OpenID Connect provider.
	Issuer string `json:"issuer,omitempty"`
}
