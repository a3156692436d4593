package issuer

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	gocmp "github.com/google/go-cmp/cmp"
	"golang.org/x/oauth2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"tailscale.com/tailcfg"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/sso"
	"github.com/towline-k8s/towline/internal/proxy/access"
	"github.com/towline-k8s/towline/test/must"
)

const (
	issuerURL = "https://login.example.ts.net"
	callback  = "https://wiki.example.ts.net/callback?from=login"
	wiki      = "wiki.shop"
	books     = "books.billing"
)

var (
	alice, bob = netip.MustParseAddr("100.64.0.1"), netip.MustParseAddr("100.64.0.2")
	robot      = netip.MustParseAddr("100.64.0.3")
	// routed is behind a router of Alice's.
	routed = netip.MustParseAddr("192.168.1.7")

	firstKeys = sync.OnceValues(func() (*sso.Keys, error) { return sso.NewKeys(time.Now()) })
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// configMaps holds the one ConfigMap, and refuses a stale update as an API server does.
type configMaps struct {
	corev1client.ConfigMapInterface
	mu     sync.Mutex
	stored corev1.ConfigMap
	down   bool
}

func (c *configMaps) Get(context.Context, string, metav1.GetOptions) (*corev1.ConfigMap, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.down {
		return nil, errors.New("connection refused")
	}
	return c.stored.DeepCopy(), nil
}

func (c *configMaps) Update(_ context.Context, next *corev1.ConfigMap, _ metav1.UpdateOptions) (*corev1.ConfigMap, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if next.ResourceVersion != c.stored.ResourceVersion {
		return nil, apierrors.NewConflict(corev1.Resource("configmaps"), sso.Name, errors.New("stale"))
	}
	c.stored = *next.DeepCopy()
	version, _ := strconv.Atoi(next.ResourceVersion)
	c.stored.ResourceVersion = strconv.Itoa(version + 1)
	return next, nil
}

// world has two replicas, which take the requests in turn.
type world struct {
	t        testing.TB
	replicas [2]*Issuer
	requests atomic.Int32
	codes    configMaps
	keys     sso.Keys
	spec     towlinev1.Issuer
	devices  map[netip.Addr]*access.Identity
	// later moves the replicas' clocks.
	later time.Duration
}

func newWorld(t testing.TB) *world {
	keys, err := firstKeys()
	must.Succeed(t, err)
	w := &world{t: t, keys: sso.Keys{Seed: keys.Seed, Signing: slices.Clone(keys.Signing)}}
	w.spec.Clients = []towlinev1.IssuerClient{
		{ID: wiki, UID: "uid-wiki", RedirectURIs: []string{callback, "https://wiki.example.ts.net/other"}},
		{ID: books, UID: "uid-books", RedirectURIs: []string{callback}, Allow: &towlinev1.AllowedUsers{Groups: []string{"accounts"}}},
	}
	w.devices = map[netip.Addr]*access.Identity{
		alice: {Node: "laptop", UserID: 11, Login: "Alice@example.com", Name: "Alice A", Addresses: []netip.Addr{alice}},
		bob:   {Node: "desk", UserID: 12, Login: "bob@github", Addresses: []netip.Addr{bob}},
		robot: {Node: "ci", UserID: 11, Login: "alice@example.com", Tags: []string{"tag:ci"}, Addresses: []netip.Addr{robot}},
	}
	w.devices[routed] = w.devices[alice]
	for i := range w.replicas {
		w.replicas[i] = New(&w.codes, func(addr netip.Addr) (access.Identity, error) {
			if device := w.devices[addr]; device != nil {
				return *device, nil
			}
			return access.Identity{}, errors.New("unknown")
		})
		w.replicas[i].now = func() time.Time { return time.Now().Add(w.later) }
	}
	return w
}

func (w *world) grant(to netip.Addr, values ...tailcfg.RawMessage) {
	w.devices[to].Grants = tailcfg.PeerCapMap{sso.Capability: values}
}

// caller sends requests from an address.
type caller struct {
	*world
	source netip.Addr
}

func (c caller) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Body, r.TLS = cmp.Or[io.ReadCloser](r.Body, http.NoBody), &tls.ConnectionState{}
	r.RemoteAddr = net.JoinHostPort(alice.String(), "1") // Only the Request's Source counts.
	answer := httptest.NewRecorder()
	c.replicas[c.requests.Add(1)%2].Serve(answer, r, Request{URL: issuerURL, Spec: &c.spec, Keys: &c.keys, Source: c.source})
	return answer.Result(), nil
}

// app is a client that is built on standard libraries. It calls from a tagged device, as through an egress proxy.
type app struct {
	*world
	oauth2.Config
	provider *oidc.Provider
	ctx      context.Context
}

func (w *world) app(id string) *app {
	ctx := oidc.ClientContext(w.t.Context(), &http.Client{Transport: caller{w, robot}})
	provider, err := oidc.NewProvider(ctx, issuerURL)
	must.Succeed(w.t, err)
	endpoint := provider.Endpoint()
	endpoint.AuthStyle = oauth2.AuthStyleInHeader
	return &app{world: w, provider: provider, ctx: ctx, Config: oauth2.Config{ClientID: id,
		ClientSecret: w.keys.ClientSecret(w.spec.Client(id).UID), Endpoint: endpoint, RedirectURL: callback, Scopes: []string{"openid"}}}
}

// visit follows the app's link to the issuer, and gives the status, and the redirect or else the text.
func (a *app) visit(from netip.Addr, options ...oauth2.AuthCodeOption) (int, string) {
	r := httptest.NewRequestWithContext(a.ctx, http.MethodGet, a.AuthCodeURL("a state&more", options...), nil)
	r.Header.Set("Tailscale-User-Login", "alice@example.com")
	r.Header.Set("X-Forwarded-For", alice.String())
	answer, _ := caller{a.world, from}.RoundTrip(r)
	defer func() { _ = answer.Body.Close() }()
	body, _ := io.ReadAll(answer.Body)
	return answer.StatusCode, cmp.Or(answer.Header.Get("Location"), string(body))
}

func (a *app) code(from netip.Addr, options ...oauth2.AuthCodeOption) string {
	a.t.Helper()
	status, location := a.visit(from, options...)
	back, err := url.Parse(location)
	if err != nil || status != http.StatusFound || back.Query().Get("state") != "a state&more" || back.Query().Get("from") != "login" {
		a.t.Fatalf("the login gives %d %s", status, location)
	}
	return back.Query().Get("code")
}

// logIn gives the verified claims of the ID token.
func (a *app) logIn(from netip.Addr) (*oauth2.Token, map[string]any) {
	a.t.Helper()
	verifier := oauth2.GenerateVerifier()
	token, err := a.Exchange(a.ctx, a.code(from, oidc.Nonce("n-1"), oauth2.S256ChallengeOption(verifier)), oauth2.VerifierOption(verifier))
	must.Succeed(a.t, err)
	id, err := a.provider.Verifier(&oidc.Config{ClientID: a.ClientID}).Verify(a.ctx, token.Extra("id_token").(string))
	must.Succeed(a.t, err)
	var claims map[string]any
	must.Succeed(a.t, errors.Join(id.VerifyAccessToken(token.AccessToken), id.Claims(&claims)))
	return token, claims
}

func (a *app) userInfo(accessToken string) (*oidc.UserInfo, error) {
	return a.provider.UserInfo(a.ctx, oauth2.StaticTokenSource(&oauth2.Token{AccessToken: accessToken}))
}

func refused(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want a refusal with %q", err, text)
	}
}

func TestAStandardClientLogsAUserIn(t *testing.T) {
	w := newWorld(t)
	w.grant(alice,
		`{"groups": ["staff"], "claims": {"roles": ["viewer"], "quota": 5}}`,
		`{"clients": ["*.shop"], "groups": ["editors", "staff"], "claims": {"roles": ["admin"]}}`,
		`{"clients": ["books.billing"], "groups": ["accounts"]}`,
		`{"clients": [], "groups": ["nowhere"]}`,
		`{"claims": {"sub": "1", "aud": "books.billing", "Email": "root@example.com", "ſub": "1", "nbf": 1, "groups": ["root"], "acr": "mfa"}}`)
	a := w.app(wiki)
	token, claims := a.logIn(alice)
	for _, varying := range []string{"exp", "iat", "auth_time", "at_hash"} {
		if claims[varying] == nil {
			t.Errorf("the token has no %s", varying)
		}
		delete(claims, varying)
	}
	want := map[string]any{
		"iss": issuerURL, "sub": "11", "aud": []any{wiki}, "azp": wiki, "client_id": wiki, "nonce": "n-1",
		"preferred_username": "Alice@example.com", "name": "Alice A", "email": "Alice@example.com", "email_verified": true,
		"groups": []any{"editors", "staff"}, "roles": []any{"admin", "viewer"}, "quota": 5.0,
	}
	if diff := gocmp.Diff(want, claims); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if info, err := a.userInfo(token.AccessToken); err != nil || info.Subject != "11" || info.Email != "Alice@example.com" {
		t.Errorf("the user info is %+v, %v", info, err)
	}

	a.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	if _, claims = a.logIn(bob); claims["preferred_username"] != "bob@github" || claims["email"] != nil {
		t.Errorf("a login that is no address gives %v", claims)
	}
}

func TestWhoIsRefused(t *testing.T) {
	users := func(logins ...string) *towlinev1.AllowedUsers { return &towlinev1.AllowedUsers{Users: logins} }
	for name, c := range map[string]struct {
		from   netip.Addr
		allow  *towlinev1.AllowedUsers
		grants []tailcfg.RawMessage
		want   string
	}{
		"a tagged device":  {from: robot, want: "device ci is tagged"},
		"a routed host":    {from: routed, want: "not a device of the tailnet"},
		"a public address": {from: netip.MustParseAddr("203.0.113.9"), want: "not a device of the tailnet"},
		"no address":       {want: "not a device of the tailnet"},
		"another user":     {from: bob, allow: users("alice@example.com", "*@example.com"), want: "bob@github, with the groups [], may not"},
		"an empty list":    {from: alice, allow: users(), want: "may not log in"},
		"a misspelt grant": {from: alice, grants: []tailcfg.RawMessage{`{"client": ["x"], "groups": ["root"]}`}, want: "is unreadable"},
		"grants that differ": {from: alice, grants: []tailcfg.RawMessage{`{"claims": {"a": 1}}`, `{"claims": {"a": 2}}`},
			want: "different values"},
		"another app's group": {from: alice, allow: &towlinev1.AllowedUsers{Groups: []string{"g"}}, want: "may not log in",
			grants: []tailcfg.RawMessage{`{"clients": ["books.billing"], "groups": ["g"]}`}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.spec.Clients[0].Allow = c.allow
			w.grant(alice, c.grants...)
			a := w.app(wiki)
			if status, text := a.visit(c.from); status != http.StatusForbidden || !strings.Contains(text, c.want) {
				t.Errorf("got %d %s, want 403 with %q", status, text, c.want)
			}
			if _, location := a.visit(c.from, oauth2.SetAuthURLParam("prompt", "none")); !strings.Contains(location, "error=login_required") {
				t.Errorf("a silent login gives %s", location)
			}
		})
	}
}

func TestMistakesInALogin(t *testing.T) {
	a := newWorld(t).app(wiki)
	for _, c := range []struct {
		key, value string
		status     int
		want       string
	}{
		{"redirect_uri", callback + "&x=1", 400, "has no redirect URI"},
		{"redirect_uri", "https://wiki.example.ts.net/callback", 400, "has no redirect URI"},
		{"redirect_uri", "https://WIKI.example.ts.net/other", 400, "has no redirect URI"},
		{"redirect_uri", "https://wiki.example.ts.net/other/", 400, "has no redirect URI"},
		{"redirect_uri", "", 400, "has no redirect URI"},
		{"client_id", "wiki.billing", 400, "no client has the ID"},
		{"response_type", "id_token token", 400, "unauthorized_client"},
		{"scope", "email", 302, "error=invalid_scope"},
		{"code_challenge", strings.Repeat("a", 43), 302, "S256"},
		{"code_challenge_method", "S256", 302, "S256"},
		{"request_uri", "https://example.com/", 302, "error=request_not_supported"},
		{"response_mode", "form_post", 302, "error=invalid_request"},
		{"nonce", strings.Repeat("n", maxNonce+1), 302, "error=invalid_request"},
	} {
		status, text := a.visit(alice, oauth2.SetAuthURLParam(c.key, c.value))
		if status != c.status || !strings.Contains(text, c.want) || strings.Contains(text, "code=") {
			t.Errorf("%s=%.60s gives %d %s, want %d with %q", c.key, c.value, status, text, c.status, c.want)
		}
	}
}

func TestACodeIsOnlyForItsOwnLogin(t *testing.T) {
	w := newWorld(t)
	w.grant(alice, `{"groups": ["accounts"]}`)
	a, verifier := w.app(wiki), oauth2.GenerateVerifier()
	code, right := a.code(alice, oauth2.S256ChallengeOption(verifier)), oauth2.VerifierOption(verifier)

	other := w.app(books)
	_, err := other.Exchange(a.ctx, code, right)
	refused(t, err, "given to another client")
	other.ClientID = wiki
	_, err = other.Exchange(a.ctx, code, right)
	refused(t, err, "invalid_client")
	other.ClientSecret = ""
	_, err = other.Exchange(a.ctx, code, right)
	refused(t, err, "invalid_client")
	_, err = a.Exchange(a.ctx, code)
	refused(t, err, "code_verifier")
	_, err = a.Exchange(a.ctx, code, oauth2.VerifierOption(oauth2.GenerateVerifier()))
	refused(t, err, "code_verifier")
	_, err = a.Exchange(a.ctx, a.code(alice), right)
	refused(t, err, "code_verifier")
	_, err = a.Exchange(a.ctx, code, right, oauth2.SetAuthURLParam("redirect_uri", "https://wiki.example.ts.net/other"))
	refused(t, err, "redirect_uri")
	_, err = a.userInfo(code)
	refused(t, err, "not from this issuer")
	w.codes.down = true
	_, err = a.Exchange(a.ctx, code, right)
	refused(t, err, "try again")
	w.codes.down = false

	token, err := a.Exchange(a.ctx, code, right)
	must.Succeed(t, err)
	_, err = a.Exchange(a.ctx, token.AccessToken)
	refused(t, err, "not from this issuer")
}

func TestACodeIsRedeemedOnce(t *testing.T) {
	w := newWorld(t)
	a := w.app(wiki)
	code := a.code(alice)
	var attempts sync.WaitGroup
	var redeemed atomic.Int32
	for range 16 {
		attempts.Go(func() {
			if _, err := a.Exchange(a.ctx, code); err == nil {
				redeemed.Add(1)
			} else {
				refused(t, err, "has been used")
			}
		})
	}
	if attempts.Wait(); redeemed.Load() != 1 {
		t.Errorf("%d attempts got tokens", redeemed.Load())
	}
	// The last character of base64 has bits that do not count.
	_, err := a.Exchange(a.ctx, code[:len(code)-1]+string(code[len(code)-1]+1))
	refused(t, err, "invalid_grant")

	w.codes.stored = corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(time.Now().Add(time.Second))}}
	_, err = a.Exchange(a.ctx, code)
	refused(t, err, "has been used")
	w.later = asCode.lifetime + time.Second
	_, err = a.Exchange(a.ctx, code)
	refused(t, err, "has expired")
}

func TestOneUserCannotFillTheListOfCodes(t *testing.T) {
	list, now := &corev1.ConfigMap{}, time.Now()
	for i := range maxPerUser {
		must.Succeed(t, enter(list, ticket{ID: strconv.Itoa(i), User: 1, Issued: now.Unix()}, now))
	}
	refused(t, enter(list, ticket{ID: "more", User: 1, Issued: now.Unix()}, now), "loop of redirects")
	must.Succeed(t, enter(list, ticket{ID: "other", User: 11, Issued: now.Unix()}, now))
	now = now.Add(asCode.lifetime + clockSkew + time.Second)
	if must.Succeed(t, enter(list, ticket{ID: "later", User: 1, Issued: now.Unix()}, now)); len(list.Data) != 1 {
		t.Errorf("the list keeps %d codes", len(list.Data))
	}
}

func TestWhatIsWithdrawnEndsCodesAndAccessTokens(t *testing.T) {
	for name, withdraw := range map[string]func(*world){
		"the group":            func(w *world) { w.grant(alice) },
		"the device":           func(w *world) { delete(w.devices, alice) },
		"the device's user":    func(w *world) { w.devices[alice].UserID++ },
		"the client":           func(w *world) { w.spec.Clients[1].UID = "made again" },
		"nothing, but in time": func(w *world) { w.later = sso.TokenLifetime + time.Minute },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.grant(alice, `{"groups": ["accounts"]}`)
			a := w.app(books)
			token, _ := a.logIn(alice)
			code := a.code(alice)
			withdraw(w)
			_, err := a.userInfo(token.AccessToken)
			refused(t, err, "401")
			_, err = w.app(books).Exchange(a.ctx, code)
			refused(t, err, "invalid_grant")
		})
	}
}

func TestLoginsOutlastAChangeOfKey(t *testing.T) {
	w := newWorld(t)
	a, first := w.app(wiki), w.keys.Signing[0]
	w.later = 40 * 24 * time.Hour
	must.Succeed(t, w.keys.Rotate(time.Now().Add(w.later)))
	next := w.keys.Signing[1]
	w.later = time.Until(next.From) - time.Minute
	token, _ := a.logIn(alice)
	code := a.code(alice)

	w.later += time.Minute
	must.Succeed(t, w.keys.Rotate(next.From))
	if w.keys.Current(time.Now().Add(w.later)).ID() == first.ID() {
		t.Fatal("the first key still signs")
	}
	_, err := a.Exchange(a.ctx, code)
	must.Succeed(t, err)
	_, err = a.userInfo(token.AccessToken)
	must.Succeed(t, err)
	a.logIn(alice)
}

// FuzzRequests sends what a caller without a user or a secret can.
func FuzzRequests(f *testing.F) {
	w := newWorld(f)
	a := w.app(wiki)
	login, _ := url.Parse(a.AuthCodeURL("s"))
	f.Add(uint8(0), login.RawQuery, "")
	exchange := url.Values{"grant_type": {"authorization_code"}, "code": {a.code(alice)}, "redirect_uri": {callback}}
	f.Add(uint8(1), exchange.Encode(), "Basic d2lraS5zaG9wOg==")
	f.Add(uint8(2), "", "Bearer "+a.code(alice))
	f.Add(uint8(0), "ui_locales=%zz&max_age=-1&scope=&prompt=none+login", "")
	f.Fuzz(func(t *testing.T, endpoint uint8, form, authorization string) {
		path := []string{"/authorize", "/token", "/userinfo"}[endpoint%3]
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(form))
		r.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Authorization": {authorization}}
		answer, _ := caller{w, robot}.RoundTrip(r)
		defer func() { _ = answer.Body.Close() }()
		back, _ := url.Parse(answer.Header.Get("Location"))
		sentBack := answer.StatusCode == http.StatusFound && back != nil && back.Host == "wiki.example.ts.net" && !back.Query().Has("code")
		if answer.StatusCode/100 != 4 && !sentBack {
			t.Errorf("got %d, to %v", answer.StatusCode, back)
		}
	})
}

func FuzzGrants(f *testing.F) {
	f.Add(`{"clients": ["*.shop", "["], "groups": ["a"], "claims": {"roles": ["x"], "SUB": 1}}`,
		`{"claims": {"roles": ["y"], "o": {"k": null}}}`)
	f.Add(`null`, `[]`)
	f.Fuzz(func(t *testing.T, first, second string) {
		sum, err := readGrants([]tailcfg.RawMessage{tailcfg.RawMessage(first), tailcfg.RawMessage(second)}, wiki)
		if err != nil {
			return
		}
		encoded, err := json.Marshal(user{access.Identity{UserID: 7, Login: "bob"}, sum}.info())
		must.Succeed(t, err)
		var read struct{ Sub, Email, Iss string }
		if err := json.Unmarshal(encoded, &read); err != nil || read.Sub != "7" || read.Email+read.Iss != "" {
			t.Errorf("the claims are %s: %v", encoded, err)
		}
	})
}
