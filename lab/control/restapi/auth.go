package restapi

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/towline-k8s/towline/lab/control/model"
)

// The OAuth scopes. Each has a read-only form that ends in ":read".
const (
	ScopeAll      = "all"
	ScopeAuthKeys = "auth_keys"
	ScopeDevices  = "devices:core"
	ScopeRoutes   = "devices:routes"
	ScopeServices = "services"

	readOnly = ":read"
)

// Credential is an OAuth client, a federated identity or an API key.
type Credential struct {
	// ClientID and Secret are made up if they are empty.
	ClientID, Secret string
	// Tags defaults to [model.OperatorTag].
	Tags []string
	// Scopes defaults to what an operator is usually given: keys, devices and
	// Services, but not routes.
	Scopes []string
	// TokenLifetime defaults to an hour.
	TokenLifetime time.Duration
	// CheckJWT makes this a federated identity, which has no secret. It is
	// called for each well-formed, unexpired token that is offered in exchange.
	CheckJWT func(jwt string) error
	// APIKey makes Secret itself the access token.
	APIKey bool
}

// access is what a token allows.
type access struct {
	clientID     string
	scopes, tags []string
	expires      time.Time // zero for an API key
}

func (a access) allows(scope string) bool {
	base, reading := strings.CutSuffix(scope, readOnly)
	return slices.ContainsFunc(a.scopes, func(held string) bool {
		held, onlyReads := strings.CutSuffix(held, readOnly)
		return (held == base || held == ScopeAll) && (reading || !onlyReads)
	})
}

// Credentials holds credentials and their tokens. The zero value is ready to use.
type Credentials struct {
	mu      sync.Mutex
	clients map[string]Credential
	tokens  map[string]access
}

// AddCredential adds a credential, or replaces the one with its client ID. It
// returns the credential with its defaults filled in.
func (c *Credentials) AddCredential(cred Credential) Credential {
	cred.ClientID = cmp.Or(cred.ClientID, "k"+rand.Text()[:10]+"CNTRL")
	cred.TokenLifetime = cmp.Or(cred.TokenLifetime, time.Hour)
	switch {
	case cred.Secret != "" || cred.CheckJWT != nil:
	case cred.APIKey:
		cred.Secret = "tskey-api-" + cred.ClientID + "-" + rand.Text()
	default:
		cred.Secret = "tskey-client-" + cred.ClientID + "-" + rand.Text()
	}
	if cred.Tags == nil {
		cred.Tags = []string{model.OperatorTag}
	}
	if cred.Scopes == nil {
		cred.Scopes = []string{ScopeAuthKeys, ScopeDevices, ScopeServices}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clients == nil {
		c.clients, c.tokens = map[string]Credential{}, map[string]access{}
	}
	c.clients[cred.ClientID] = cred
	if cred.APIKey {
		c.tokens[cred.Secret] = cred.access()
	}
	return cred
}

func (cred Credential) access() access {
	return access{clientID: cred.ClientID, scopes: cred.Scopes, tags: cred.Tags}
}

// RevokeCredential removes a credential and ends its tokens.
func (c *Credentials) RevokeCredential(clientID string) {
	c.mu.Lock()
	delete(c.clients, clientID)
	c.mu.Unlock()
	c.RevokeTokens(clientID)
}

// RevokeTokens ends a credential's tokens early. It can still get new ones.
func (c *Credentials) RevokeTokens(clientID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.tokens, func(_ string, a access) bool { return a.clientID == clientID })
}

// Identify returns the ID of the client that r claims to come from, if any.
func Identify(c *Credentials, r *http.Request) string {
	if !strings.Contains(r.URL.Path, "/oauth/") {
		caller, _ := c.authenticate(r)
		return caller.clientID
	}
	body, _ := io.ReadAll(r.Body) // the handler refuses a body that was cut short
	r.Body = io.NopCloser(bytes.NewReader(body))
	form, _ := url.ParseQuery(string(body))
	user, _, _ := r.BasicAuth()
	return cmp.Or(form.Get("client_id"), user)
}

func (c *Credentials) authenticate(r *http.Request) (access, bool) {
	token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !ok {
		token, _, _ = r.BasicAuth()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	a, ok := c.tokens[token]
	return a, ok && (a.expires.IsZero() || time.Now().Before(a.expires))
}

func (c *Credentials) client(id string) (Credential, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cred, ok := c.clients[id]
	return cred, ok && !cred.APIKey
}

type tokenReply struct {
	AccessToken string `json:"access_token"`
	TokenType   string `json:"token_type"`
	ExpiresIn   int    `json:"expires_in"`
	Scope       string `json:"scope"`
}

func (c *Credentials) issue(a access, lifetime time.Duration) tokenReply {
	token := "tskey-api-" + rand.Text()
	a.expires = time.Now().Add(lifetime)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tokens[token] = a
	return tokenReply{token, "Bearer", int(lifetime.Seconds()), strings.Join(a.scopes, " ")}
}

func (a *api) token(r *http.Request) (any, error) {
	if grant := r.PostFormValue("grant_type"); grant != "" && grant != "client_credentials" {
		return nil, badRequest("unsupported grant_type %q", grant)
	}
	id, secret, ok := r.BasicAuth()
	if !ok {
		id, secret = r.PostFormValue("client_id"), r.PostFormValue("client_secret")
	}
	cred, ok := a.credentials.client(id)
	if !ok || cred.CheckJWT != nil || secret != cred.Secret {
		return nil, &statusError{http.StatusUnauthorized, "API token invalid"}
	}

	granted := cred.access()
	if scopes := strings.Fields(r.PostFormValue("scope")); len(scopes) > 0 {
		if slices.ContainsFunc(scopes, func(s string) bool { return !granted.allows(s) }) {
			return nil, errForbidden
		}
		granted.scopes = scopes
	}
	if tags := strings.Fields(r.PostFormValue("tags")); len(tags) > 0 {
		if err := a.checkTags(cred.access(), tags); err != nil {
			return nil, err
		}
		granted.tags = tags
	}
	return a.credentials.issue(granted, cred.TokenLifetime), nil
}

func (a *api) exchangeToken(r *http.Request) (any, error) {
	cred, ok := a.credentials.client(r.PostFormValue("client_id"))
	if !ok || cred.CheckJWT == nil {
		return nil, &statusError{http.StatusUnauthorized, "unknown federated identity"}
	}
	jwt := r.PostFormValue("jwt")
	err := checkUnexpired(jwt)
	if err == nil {
		err = cred.CheckJWT(jwt)
	}
	if err != nil {
		return nil, &statusError{http.StatusUnauthorized, "token exchange failed: " + err.Error()}
	}
	return a.credentials.issue(cred.access(), cred.TokenLifetime), nil
}

func checkUnexpired(jwt string) error {
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 {
		return errors.New("the JWT does not have three parts")
	}
	var claims struct {
		Expiry int64 `json:"exp"`
	}
	payload := base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(parts[1]))
	if err := json.NewDecoder(payload).Decode(&claims); err != nil {
		return fmt.Errorf("reading the JWT's claims: %w", err)
	}
	if time.Now().Unix() >= claims.Expiry {
		return errors.New("the JWT has expired")
	}
	return nil
}
