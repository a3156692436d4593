// Package issuer is an OpenID Connect provider that logs users in by their tailnet identity.
//
// Replicas share nothing but keys and the list of redeemed codes. A code or access token is a sealed
// ticket that names a user and a device, and each use of one asks the tailnet about them again.
package issuer

import (
	"context"
	"net/http"
	"net/netip"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/sso"
	"github.com/towline-k8s/towline/internal/proxy/access"
)

const (
	maxBody     = 64 << 10
	algorithm   = jose.RS256
	scopeGroups = "groups"
)

var scopes = []string{oidc.ScopeOpenID, oidc.ScopeProfile, oidc.ScopeEmail, scopeGroups}

var endpoints = op.Endpoints{
	Authorization: op.NewEndpoint("authorize"),
	Token:         op.NewEndpoint("token"),
	Userinfo:      op.NewEndpoint("userinfo"),
	JwksURI:       op.NewEndpoint("keys"),
}

// Request is what holds for one request.
type Request struct {
	// URL is the issuer's own, whatever host the request names.
	URL  string
	Spec *towlinev1.Issuer
	Keys *sso.Keys
	// Source is the connection's peer on the tailnet. Any other caller has none.
	Source netip.Addr
}

type requestKey struct{}

func requestOf(ctx context.Context) Request { return ctx.Value(requestKey{}).(Request) }

// Issuer is one replica of the provider. It is safe for concurrent use.
type Issuer struct {
	op.UnimplementedServer
	handler  http.Handler
	identify func(netip.Addr) (access.Identity, error)
	redeemed *redeemed
	now      func() time.Time
}

// New returns an Issuer. identify finds who has a tailnet address now.
func New(configMaps corev1client.ConfigMapInterface, identify func(netip.Addr) (access.Identity, error)) *Issuer {
	i := &Issuer{identify: identify, redeemed: newRedeemed(configMaps), now: time.Now}
	// Every client has a secret, and so is no script in a browser.
	i.handler = op.RegisterServer(i, endpoints, op.WithServerCORSOptions(nil))
	return i
}

// Serve answers a request.
func (i *Issuer) Serve(w http.ResponseWriter, r *http.Request, about Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	r = r.WithContext(context.WithValue(r.Context(), requestKey{}, about))
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	i.handler.ServeHTTP(w, r)
}

// Discovery describes the provider.
func (*Issuer) Discovery(ctx context.Context, _ *op.Request[struct{}]) (*op.Response, error) {
	url := requestOf(ctx).URL
	return op.NewResponse(&oidc.DiscoveryConfiguration{
		Issuer:                            url,
		AuthorizationEndpoint:             endpoints.Authorization.Absolute(url),
		TokenEndpoint:                     endpoints.Token.Absolute(url),
		UserinfoEndpoint:                  endpoints.Userinfo.Absolute(url),
		JwksURI:                           endpoints.JwksURI.Absolute(url),
		ScopesSupported:                   scopes,
		ResponseTypesSupported:            []string{string(oidc.ResponseTypeCode)},
		ResponseModesSupported:            []string{string(oidc.ResponseModeQuery)},
		GrantTypesSupported:               []oidc.GrantType{oidc.GrantTypeCode},
		SubjectTypesSupported:             []string{"public"},
		IDTokenSigningAlgValuesSupported:  []string{string(algorithm)},
		TokenEndpointAuthMethodsSupported: []oidc.AuthMethod{oidc.AuthMethodBasic, oidc.AuthMethodPost},
		CodeChallengeMethodsSupported:     []oidc.CodeChallengeMethod{oidc.CodeChallengeMethodS256},
		ClaimsSupported:                   []string{"sub", "preferred_username", "name", "picture", "email", "email_verified", claimGroups},
	}), nil
}

// Keys publishes the key that signs, and those before and after it.
func (*Issuer) Keys(ctx context.Context, _ *op.Request[struct{}]) (*op.Response, error) {
	var set jose.JSONWebKeySet
	for _, key := range requestOf(ctx).Keys.Signing {
		set.Keys = append(set.Keys, jose.JSONWebKey{Key: key.Private.Public(), KeyID: key.ID(), Algorithm: string(algorithm), Use: "sig"})
	}
	return op.NewResponse(set), nil
}
