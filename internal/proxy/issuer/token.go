package issuer

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"

	"github.com/go-jose/go-jose/v4"
	"github.com/zitadel/oidc/v3/pkg/crypto"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/sso"
)

// CodeExchange redeems a code. Only a request that passes every check uses the code up.
func (i *Issuer) CodeExchange(ctx context.Context, r *op.ClientRequest[oidc.AccessTokenRequest]) (*op.Response, error) {
	about, spec, now := requestOf(ctx), r.Client.(client).spec, i.now()
	invalid := func(cause error) error { return oidc.ErrInvalidGrant().WithDescription("%v", cause) }
	code, err := open(about.Keys, asCode, r.Data.Code, now)
	if err == nil {
		err = checkExchange(code, spec, r.Data)
	}
	if err != nil {
		return nil, invalid(err)
	}
	who, err := i.holder(code, spec)
	if err != nil {
		return nil, invalid(err)
	}
	if err := i.redeemed.add(ctx, code, now); errors.Is(err, errRedeemed) || errors.Is(err, errTooMany) {
		return nil, invalid(err)
	} else if err != nil {
		return nil, op.NewStatusError(oidc.ErrServerError().WithParent(err).WithDescription(
			"the issuer cannot record the code in the Kubernetes API: try again"), http.StatusServiceUnavailable)
	}
	tokens, err := i.tokens(about, spec, who, code)
	if err != nil {
		return nil, err
	}
	slog.Info("logged in", "client", spec.ID, "user", who.Login, "device", who.Node)
	return op.NewResponse(tokens), nil
}

func checkExchange(code ticket, spec *towlinev1.IssuerClient, asked *oidc.AccessTokenRequest) error {
	challenge := &oidc.CodeChallenge{Challenge: code.Challenge, Method: oidc.CodeChallengeMethodS256}
	switch {
	case code.Client != spec.UID:
		return errors.New("the code was given to another client")
	case code.Redirect != digest(asked.RedirectURI) || !slices.Contains(spec.RedirectURIs, asked.RedirectURI):
		return errors.New("the redirect_uri is not the one that the code was sent to, or the client no longer has it")
	// A verifier without a challenge means that someone took the challenge out of the login.
	case (code.Challenge != "" || asked.CodeVerifier != "") && !oidc.VerifyCodeChallenge(challenge, asked.CodeVerifier):
		return errors.New("the code_verifier does not match the login's code_challenge")
	}
	return nil
}

func (i *Issuer) tokens(about Request, spec *towlinev1.IssuerClient, who user, code ticket) (*oidc.AccessTokenResponse, error) {
	now := i.now()
	accessToken, err := seal(about.Keys, asAccessToken,
		ticket{Client: code.Client, User: code.User, Device: code.Device, Issued: now.Unix(), Scopes: code.Scopes})
	if err != nil {
		return nil, err
	}
	info := who.info()
	claims := oidc.NewIDTokenClaims(about.URL, info.Subject, nil, now.Add(sso.TokenLifetime), code.issued(), code.Nonce, "", nil, spec.ID, 0)
	claims.SetUserInfo(info)
	if claims.AccessTokenHash, err = oidc.ClaimHash(accessToken, algorithm); err != nil {
		return nil, err
	}
	key := about.Keys.Current(now)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: jose.JSONWebKey{Key: key.Private, KeyID: key.ID()}},
		(&jose.SignerOptions{}).WithType("JWT"))
	if err != nil {
		return nil, err
	}
	idToken, err := crypto.Sign(claims, signer)
	return &oidc.AccessTokenResponse{
		AccessToken: accessToken, TokenType: oidc.BearerToken, ExpiresIn: uint64(sso.TokenLifetime.Seconds()),
		IDToken: idToken, Scope: code.Scopes,
	}, err
}

// UserInfo gives a user's claims as they are now.
func (i *Issuer) UserInfo(ctx context.Context, r *op.Request[oidc.UserInfoRequest]) (*op.Response, error) {
	about := requestOf(ctx)
	invalid := func(cause error) error {
		return op.NewStatusError(&oidc.Error{ErrorType: "invalid_token", Description: cause.Error()}, http.StatusUnauthorized)
	}
	token, err := open(about.Keys, asAccessToken, r.Data.AccessToken, i.now())
	if err != nil {
		return nil, invalid(err)
	}
	at := slices.IndexFunc(about.Spec.Clients, func(c towlinev1.IssuerClient) bool { return c.UID == token.Client })
	if at < 0 {
		return nil, invalid(errors.New("the token's client is gone"))
	}
	who, err := i.holder(token, &about.Spec.Clients[at])
	if err != nil {
		return nil, invalid(err)
	}
	return op.NewResponse(who.info()), nil
}

// holder gives the user of a ticket, if they could still log in from its device. Its error is for the app, and names nobody.
func (i *Issuer) holder(t ticket, spec *towlinev1.IssuerClient) (user, error) {
	who, err := i.admit(t.Device, spec)
	if err != nil || who.UserID != t.User {
		return user{}, errors.New("the user or the device may no longer log in to this client")
	}
	return who, nil
}
