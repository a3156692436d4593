// Package headscale is the tailnet.ControlPlane for Headscale 0.28 and later,
// through its v1 API.
//
// Headscale has no Services, so a shared address is a route to one address,
// and claims are kept in this process. The caller stores what it was given,
// and tells of it again through Claim.Holder.
package headscale

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/rest"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	apiRoot = "/api/v1"
	// maxListing allows for some ten thousand nodes: the API has no pages.
	maxListing = 64 << 20
	maxQuoted  = 200
	// codeNotFound is gRPC's, which error replies carry up to 0.29.
	codeNotFound = 5
)

// APIKey gives the current key. It is asked before every call.
type APIKey func(context.Context) (tailnet.Secret, error)

// KeyFile reads the key from a file, so that a replaced one needs no restart.
func KeyFile(path string) APIKey {
	return func(context.Context) (tailnet.Secret, error) {
		key, err := os.ReadFile(path)
		return tailnet.Secret(key), err
	}
}

// Options configure a Client.
type Options struct {
	// URL is Headscale's server_url.
	URL    string
	APIKey APIKey
	// Hosting gives the server's authority and the addresses to allocate.
	Hosting    tailnet.Hosting
	Scale      wait.Scale
	Registerer prometheus.Registerer
}

// Client manages one Headscale server.
type Client struct {
	url     string
	apiKey  APIKey
	hosting tailnet.Hosting
	caller  *rest.Caller

	version versionCheck
	// descriptions maps the IDs of unused keys to what Headscale cannot store.
	descriptions sync.Map
	// editingRoutes serializes changes, as the API only replaces the whole set.
	editingRoutes sync.Mutex
	claims        claims
	// listed is the latest listing of nodes, if it was slow.
	listed atomic.Pointer[listing]
}

// New makes a Client. It makes no call.
func New(o Options) (*Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if o.Hosting.CA != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		roots.AppendCertsFromPEM([]byte(o.Hosting.CA))
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	caller, err := rest.New(rest.Options{HTTP: &http.Client{Transport: transport}, Scale: o.Scale, Registerer: o.Registerer})
	if err != nil {
		return nil, err
	}
	return &Client{url: strings.TrimRight(o.URL, "/"), apiKey: o.APIKey, hosting: o.Hosting, caller: caller}, nil
}

// Capabilities implements tailnet.ControlPlane.
func (*Client) Capabilities() tailnet.Capabilities { return Capabilities }

// Capabilities are those of every Headscale.
var Capabilities = tailnet.Capabilities{Product: "Headscale", BatchesMaps: true, ReusesIDs: true}

// call is one request to the API.
type call struct {
	// operation and action are as in rest.Request.
	operation, action string
	method, path      string
	// body, if set, is sent as JSON, and the answer is decoded into reply, if set.
	body, reply any
	// once marks a call that must not be repeated when it may have taken effect.
	once bool
	// slow is as in rest.Request.
	slow bool
}

func (c *Client) do(ctx context.Context, in call) error {
	if err := c.checkVersion(ctx, in.action); err != nil {
		return err
	}
	secret, err := c.apiKey(ctx)
	key := strings.TrimSpace(string(secret))
	if err != nil || key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return failure(tailnet.Unauthorized, in.action, "the Headscale API key is missing or malformed; %s", keyFix).Because(err)
	}
	req := rest.Request{
		Operation: in.operation, Action: in.action, Method: in.method, URL: c.url + apiRoot + in.path,
		Header: http.Header{"Authorization": {"Bearer " + key}, "Content-Type": {"application/json"}},
		JSON:   in.body, Idempotent: !in.once, MaxReply: maxListing, Slow: in.slow,
	}
	reply, err := c.caller.Do(ctx, req)
	if err != nil {
		return err
	}
	if reply.Status != http.StatusOK {
		return c.refusal(in.action, reply)
	}
	if !json.Valid(reply.Body) || (in.reply != nil && json.Unmarshal(reply.Body, in.reply) != nil) {
		return c.senseless(in.action)
	}
	return nil
}

const keyFix = "make one with `headscale apikeys create`, and put it under api_key in the Secret"

// refusal sorts an error reply. Only Headscale's own 404 means that something
// is gone: one from a proxy in front of it must not get a device replaced.
func (c *Client) refusal(action string, reply rest.Reply) error {
	var body struct {
		Code, Status    int
		Message, Detail string
	}
	_ = json.Unmarshal(reply.Body, &body) // a body that is not JSON says nothing
	said := cmp.Or(body.Message, body.Detail)
	own := body.Code != 0 || body.Status == reply.Status
	switch status := reply.Status; {
	case status == http.StatusUnauthorized:
		return failure(tailnet.Unauthorized, action, "Headscale refused the API key, which is wrong or has expired; %s", keyFix)
	case status == http.StatusNotFound && own && (body.Code == 0 || body.Code == codeNotFound) && said != http.StatusText(status):
		return failure(tailnet.NotFound, action, "Headscale says %.*q", maxQuoted, said)
	case (status == http.StatusBadRequest || status == http.StatusConflict || status == http.StatusUnprocessableEntity) && own:
		return failure(tailnet.Invalid, action, "Headscale says %.*q", maxQuoted, said)
	case status >= http.StatusInternalServerError && own:
		return &tailnet.Error{Kind: tailnet.Unavailable, RetryAfter: reply.RetryAfter, Message: fmt.Sprintf(
			"cannot %s: Headscale failed with %.*q; see its log", action, maxQuoted, said)}
	}
	return &tailnet.Error{Kind: tailnet.Unavailable, RetryAfter: reply.RetryAfter, Message: fmt.Sprintf(
		"cannot %s: %s answered with status %d; check that Headscale runs there, and that a proxy in front of it passes %s and /version",
		action, c.url, reply.Status, apiRoot)}
}

func (c *Client) senseless(action string) error {
	return failure(tailnet.Unavailable, action, "the answer from %s is not Headscale's; set the login server to Headscale's server_url", c.url)
}

func failure(kind tailnet.Kind, action, format string, args ...any) *tailnet.Error {
	return tailnet.Cannot(kind, action, fmt.Sprintf(format, args...))
}
