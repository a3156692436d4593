package v1alpha1

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// ConditionIssuerReady is on the ProxyGroup that serves single sign-on.
const ConditionIssuerReady = "OIDCIssuerReady"

// Issuer is an OpenID Connect provider, which logs users in by their tailnet identity.
type Issuer struct {
	// +listType=atomic
	Clients []IssuerClient `json:"clients,omitempty"`
}

// IssuerClient is the valid part of an OIDCClient.
type IssuerClient struct {
	ID string `json:"id"`
	// UID is the OIDCClient's. Its secret is derived from this and the issuer's keys.
	UID          types.UID `json:"uid"`
	RedirectURIs []string  `json:"redirectURIs,omitempty"`
	// Allow has its users in lower case.
	Allow *AllowedUsers `json:"allow,omitempty"`
}

// Client finds a client by its ID, or gives nil. The Issuer may be nil.
func (i *Issuer) Client(id string) *IssuerClient {
	if i == nil {
		return nil
	}
	if at := slices.IndexFunc(i.Clients, func(c IssuerClient) bool { return c.ID == id }); at >= 0 {
		return &i.Clients[at]
	}
	return nil
}

// Issuer gives the issuer that the spec serves, or nil.
func (s *ExposureSpec) Issuer() *Issuer {
	if s.HTTP == nil {
		return nil
	}
	return s.HTTP.Issuer
}
