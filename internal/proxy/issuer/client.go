package issuer

import (
	"context"
	"crypto/subtle"
	"net/http"
	"slices"
	"time"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/sso"
)

// VerifyClient authenticates an app at the token endpoint.
func (*Issuer) VerifyClient(ctx context.Context, r *op.Request[op.ClientCredentials]) (op.Client, error) {
	about := requestOf(ctx)
	spec := about.Spec.Client(r.Data.ClientID)
	if spec == nil || subtle.ConstantTimeCompare([]byte(r.Data.ClientSecret), []byte(about.Keys.ClientSecret(spec.UID))) != 1 {
		return nil, op.NewStatusError(oidc.ErrInvalidClient().WithDescription(
			"the client ID or secret is wrong: take both from the OIDCClient's Secret, and restart the app after that has changed"),
			http.StatusUnauthorized)
	}
	return client{spec}, nil
}

// client is an op.Client: a web app with a secret, which uses the authorization code flow.
type client struct{ spec *towlinev1.IssuerClient }

func (c client) GetID() string                      { return c.spec.ID }
func (c client) RedirectURIs() []string             { return c.spec.RedirectURIs }
func (client) PostLogoutRedirectURIs() []string     { return nil }
func (client) ApplicationType() op.ApplicationType  { return op.ApplicationTypeWeb }
func (client) AuthMethod() oidc.AuthMethod          { return oidc.AuthMethodBasic }
func (client) ResponseTypes() []oidc.ResponseType   { return []oidc.ResponseType{oidc.ResponseTypeCode} }
func (client) GrantTypes() []oidc.GrantType         { return []oidc.GrantType{oidc.GrantTypeCode} }
func (client) LoginURL(string) string               { return "" }
func (client) AccessTokenType() op.AccessTokenType  { return op.AccessTokenTypeBearer }
func (client) IDTokenLifetime() time.Duration       { return sso.TokenLifetime }
func (client) DevMode() bool                        { return false }
func (client) IsScopeAllowed(scope string) bool     { return scope == scopeGroups }
func (client) IDTokenUserinfoClaimsAssertion() bool { return true }
func (client) ClockSkew() time.Duration             { return 0 }

func (client) RestrictAdditionalIdTokenScopes() func([]string) []string { return slices.Clone } //nolint:revive // The library names it.

func (client) RestrictAdditionalAccessTokenScopes() func([]string) []string { return slices.Clone }
