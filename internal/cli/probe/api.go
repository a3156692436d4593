package probe

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"tailscale.com/ipn"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/tailscale"
)

const (
	keysPath     = "/tailnet/-/keys"
	servicesPath = "/tailnet/-/vip-services"
	maxReply     = 256 << 20
)

// api sends requests as they are, and gives the replies as they come. The operator's clients retry and interpret.
type api struct {
	http  *http.Client
	roots *x509.CertPool
	// server is the URL without a path, and root the path of the API.
	server, root string
	token        tailnet.Secret
}

func newAPI(opts Options) (api, error) {
	a := api{server: opts.LoginServer, root: "/api/v2"}
	if opts.ClientID == "" {
		a.root = "/api/v1"
	} else if a.server == ipn.DefaultControlURL {
		a.server = tailscale.DefaultBaseURL
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if opts.CA != "" {
		if a.roots = x509.NewCertPool(); !a.roots.AppendCertsFromPEM([]byte(opts.CA)) {
			return a, errors.New("--ca-file holds no certificate: give the authority's, in PEM")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: a.roots}
	}
	// A redirect would take the credential elsewhere.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	a.http = &http.Client{Transport: transport, CheckRedirect: stay, Timeout: patience}
	return a, nil
}

// reply is an answer of the API, or of the control protocol.
type reply struct {
	status     int
	retryAfter string
	body       []byte
}

func readReply(response *http.Response, err error) (reply, error) {
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	return reply{response.StatusCode, response.Header.Get("Retry-After"), body}, err
}

func (r reply) ok() bool { return r.status/100 == 2 }

// passing reports whether a refusal says nothing about the request itself.
func (r reply) passing() bool {
	return r.status == http.StatusTooManyRequests || r.status >= http.StatusInternalServerError
}

// String quotes only a refusal, as any other reply may list what is the user's.
func (r reply) String() string {
	if r.ok() {
		return fmt.Sprint(r.status)
	}
	var refusal struct{ Message, Detail, Error string }
	if json.Unmarshal(r.body, &refusal) != nil {
		refusal.Message = strings.TrimSpace(string(r.body))
	}
	text := fmt.Sprintf("%d %q", r.status, shorten(cmp.Or(refusal.Message, refusal.Detail, refusal.Error)))
	if r.retryAfter != "" {
		text += fmt.Sprintf(" with Retry-After %q", r.retryAfter)
	}
	return text
}

// shorten cuts between words, as half of a name would not be recognised as private.
func shorten(text string) string {
	const longest = 300
	if len(text) <= longest {
		return text
	}
	return text[:strings.LastIndex(text[:longest], " ")+1] + "..."
}

func (r reply) decode(into any) error {
	if !r.ok() {
		return fmt.Errorf("the control plane answers %s", r)
	}
	if json.Unmarshal(r.body, into) != nil {
		return errors.New("the control plane's reply is not the JSON that was expected")
	}
	return nil
}

func (a api) send(ctx context.Context, method, address, contentType string, body []byte) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	if a.token != "" {
		request.Header.Set("Authorization", "Bearer "+string(a.token))
	}
	request.Header.Set("Content-Type", contentType)
	return readReply(a.http.Do(request))
}

// call sends in as JSON, unless it is nil.
func (a api) call(ctx context.Context, method, path string, in any) (reply, error) {
	var body []byte
	if in != nil {
		body, _ = json.Marshal(in) // Callers give plain structs.
	}
	return a.send(ctx, method, a.server+a.root+path, "application/json", body)
}

// fetch reads a URL that needs no credential.
func (a api) fetch(ctx context.Context, address string, into any) error {
	a.token = ""
	got, err := a.send(ctx, http.MethodGet, address, "application/json", nil)
	if err != nil {
		return err
	}
	return got.decode(into)
}

// logIn gets a token with one of the client's scopes, or with all for "". It also gives those that the server says it has.
func (p *Probe) logIn(ctx context.Context, scope string) (a api, granted string, err error) {
	form := url.Values{"grant_type": {"client_credentials"}, "client_id": {p.ClientID}, "client_secret": {string(p.ClientSecret)}}
	if scope != "" {
		form.Set("scope", scope)
	}
	a = p.api
	a.token = ""
	got, err := a.send(ctx, http.MethodPost, a.server+a.root+"/oauth/token", "application/x-www-form-urlencoded", []byte(form.Encode()))
	var token struct {
		Token tailnet.Secret `json:"access_token"`
		Scope string         `json:"scope"`
	}
	if err == nil {
		err = got.decode(&token)
	}
	if err != nil {
		return a, "", fmt.Errorf("asking for a token: %w", err)
	}
	a.token = token.Token
	p.private.hide(string(a.token), "<secret>")
	return a, token.Scope, nil
}
