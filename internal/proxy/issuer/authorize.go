package issuer

import (
	"context"
	"net/http"
	"regexp"
	"slices"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
)

// maxNonce keeps a code short enough for any server's request line.
const maxNonce = 512

var (
	s256Challenge = regexp.MustCompile(`^[\w-]{43}$`)
	encoder       = oidc.NewEncoder()
)

// VerifyAuthRequest finds the client. The library then checks the redirect URI and the response type.
func (*Issuer) VerifyAuthRequest(ctx context.Context, r *op.Request[oidc.AuthRequest]) (*op.ClientRequest[oidc.AuthRequest], error) {
	spec := requestOf(ctx).Spec.Client(r.Data.ClientID)
	switch {
	case spec == nil:
		return nil, oidc.ErrInvalidRequest().WithDescription(
			"no client has the ID %.300q: give the app the client-id of its Secret, and check that its OIDCClient is ready", r.Data.ClientID)
	case !slices.Contains(spec.RedirectURIs, r.Data.RedirectURI):
		return nil, oidc.ErrInvalidRequestRedirectURI().WithDescription(
			"client %s has no redirect URI %.300q: list exactly that in spec.redirectURIs of its OIDCClient", spec.ID, r.Data.RedirectURI)
	}
	return &op.ClientRequest[oidc.AuthRequest]{Request: r, Client: client{spec}}, nil
}

// Authorize sends the user back with a code at once, as the connection says who they are.
func (i *Issuer) Authorize(ctx context.Context, r *op.ClientRequest[oidc.AuthRequest]) (*op.Redirect, error) {
	about, asked, spec := requestOf(ctx), r.Data, r.Client.(client).spec
	if err := checkAuthRequest(r.Request); err != nil {
		return op.TryErrorRedirect(ctx, asked, err, encoder, nil)
	}
	who, err := i.admit(about.Source, spec)
	switch {
	case err != nil && slices.Contains(asked.Prompt, oidc.PromptNone):
		return op.TryErrorRedirect(ctx, asked, oidc.ErrLoginRequired(), encoder, nil)
	case err != nil:
		// The app is not told who was refused, and the user learns more than an app would pass on.
		return nil, op.NewStatusError(oidc.ErrAccessDenied().WithDescription("%v", err), http.StatusForbidden)
	}
	code, err := seal(about.Keys, asCode, ticket{
		Client: spec.UID, User: who.UserID, Device: about.Source, Issued: i.now().Unix(), Scopes: knownScopes(asked.Scopes),
		Redirect: digest(asked.RedirectURI), Nonce: asked.Nonce, Challenge: asked.CodeChallenge,
	})
	if err != nil {
		return nil, err
	}
	url, err := op.AuthResponseURL(asked.RedirectURI, asked.ResponseType, asked.ResponseMode,
		&op.CodeResponseType{Code: code, State: asked.State}, encoder)
	if err != nil {
		return nil, err
	}
	return op.NewRedirect(url), nil
}

func checkAuthRequest(r *op.Request[oidc.AuthRequest]) error {
	switch asked := r.Data; {
	case r.Form.Has("request") || r.Form.Has("request_uri"):
		return oidc.ErrRequestNotSupported()
	case !slices.Contains(asked.Scopes, oidc.ScopeOpenID):
		return oidc.ErrInvalidScope().WithDescription("ask for the scope openid")
	case asked.ResponseMode != "" && asked.ResponseMode != oidc.ResponseModeQuery:
		return oidc.ErrInvalidRequest().WithDescription("only the response mode query is supported")
	case len(asked.Nonce) > maxNonce:
		return oidc.ErrInvalidRequest().WithDescription("send a nonce of at most %d bytes", maxNonce)
	case asked.CodeChallenge == "" && asked.CodeChallengeMethod == "":
	case asked.CodeChallengeMethod != oidc.CodeChallengeMethodS256 || !s256Challenge.MatchString(asked.CodeChallenge):
		return oidc.ErrInvalidRequest().WithDescription("for PKCE, send a code_challenge with the method S256")
	}
	return nil
}

// knownScopes gives once each those that are asked for and granted.
func knownScopes(asked []string) []string {
	return slices.DeleteFunc(slices.Clone(scopes), func(scope string) bool { return !slices.Contains(asked, scope) })
}
