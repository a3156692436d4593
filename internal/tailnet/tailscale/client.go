// Package tailscale implements tailnet.ControlPlane on Tailscale's REST API.
//
// It makes its own requests. Tailscale's Go client drops Retry-After, loses
// the status of an error that is not JSON, fetches tokens without a deadline,
// and forgets the fields of a Service that it does not know.
package tailscale

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/rest"
	"github.com/towline-k8s/towline/internal/wait"
)

// DefaultBaseURL is the API of Tailscale's hosted control plane.
const DefaultBaseURL = "https://api.tailscale.com"

// maxListing is enough for the devices of a very large tailnet.
const maxListing = 128 << 20

// Options configure a Client.
type Options struct {
	// BaseURL is the server, without /api/v2. Empty means DefaultBaseURL.
	BaseURL string
	// Credentials gives the current credential. It is asked again every few
	// seconds while the client is in use, so it should be cheap.
	Credentials func(context.Context) (Credential, error)
	// HTTP sends the requests. Nil means Go's default transport.
	HTTP *http.Client
	// Scale shortens back-offs and raises the rate limit.
	Scale wait.Scale
	// Timeout bounds one request, by default to 15 seconds.
	Timeout time.Duration
	// Registerer, if set, gets the metrics. Clients may share one.
	Registerer prometheus.Registerer
}

// Client manages the tailnet that its credential belongs to.
type Client struct {
	api    string
	caller *rest.Caller
	tokens *tokenSource
	scale  wait.Scale
	// changing has, for each Service that a call is at, a channel that closes when the call ends.
	changing sync.Map
}

var (
	_ tailnet.ControlPlane = (*Client)(nil)
	_ tailnet.DeviceFinder = (*Client)(nil)
)

// New makes a Client. It sends nothing and reads no credential yet.
func New(o Options) (*Client, error) {
	if o.Credentials == nil {
		return nil, errors.New("the Tailscale client has no credentials: give it an OAuth client or a workload identity")
	}
	base, err := url.Parse(strings.TrimRight(cmp.Or(o.BaseURL, DefaultBaseURL), "/"))
	if err != nil || !isServerURL(base) {
		// The URL is not quoted, since what is wrong with it may be a password.
		return nil, errors.New(
			"the login server's URL is not usable: write it like https://control.example.com, without a user, query or fragment")
	}
	caller, err := rest.New(rest.Options{HTTP: o.HTTP, Scale: o.Scale, Timeout: o.Timeout, Registerer: o.Registerer})
	if err != nil {
		return nil, err
	}
	c := &Client{api: base.String() + "/api/v2", caller: caller, scale: o.Scale}
	c.tokens = newTokenSource(o.Credentials, c.exchange, o.Scale)
	return c, nil
}

// Capabilities implements tailnet.ControlPlane.
func (*Client) Capabilities() tailnet.Capabilities {
	return tailnet.Capabilities{
		Product: "Tailscale", Services: true, Certificates: true, Funnel: true, AppConnectors: true, ChecksTags: true, NoticesSilence: true,
	}
}

func isServerURL(u *url.URL) bool {
	return (u.Scheme == "https" || u.Scheme == "http") && u.Hostname() != "" &&
		u.User == nil && u.RawQuery == "" && !u.ForceQuery && u.Fragment == ""
}

// call is one use of the API.
type call struct {
	operation string
	// action completes "cannot ..." in messages.
	action string
	// scope is the OAuth scope that the call needs.
	scope  string
	method string
	path   string
	// in is sent as JSON and out is filled from the reply, where they are set.
	in, out any
	// once forbids a retry when the first try may have taken effect.
	once bool
	// mayBeMissing is set where a 404 says that the thing asked for is gone.
	// Elsewhere it says that this is not the API we expect.
	mayBeMissing bool
	maxReply     int64
	slow         bool
	// mayBeEmpty is set for a listing in which nothing is deleted for being absent.
	mayBeEmpty bool
}

func (c *Client) do(ctx context.Context, call call) error {
	req := rest.Request{
		Operation: call.operation, Action: call.action, Method: call.method, URL: c.api + call.path,
		Header: http.Header{}, JSON: call.in, Idempotent: !call.once, MaxReply: call.maxReply, Slow: call.slow,
	}
	ctx, cancel := context.WithTimeout(ctx, 2*c.caller.CallTimeout(req))
	defer cancel()
	// A token can be revoked before it expires, so a 401 earns one new token.
	for renewed := false; ; renewed = true {
		token, err := c.tokens.get(ctx)
		if err != nil {
			return err
		}
		req.Header.Set("Authorization", "Bearer "+string(token))
		reply, err := c.caller.Do(ctx, req)
		if err != nil {
			return err
		}
		if succeeded(reply) {
			return decode(call.action, reply.Body, call.out)
		}
		refusal := call.refusal(reply, token)
		if reply.Status != http.StatusUnauthorized {
			return refusal
		}
		if renewed {
			c.tokens.refuse(token, refusal)
			return refusal
		}
		c.tokens.drop(token)
	}
}

func succeeded(reply rest.Reply) bool {
	return reply.Status >= http.StatusOK && reply.Status < http.StatusMultipleChoices
}

// decode also looks at a reply that is not needed: a web page that answers
// 200 to everything has deleted nothing.
func decode(action string, body []byte, out any) error {
	if out == nil {
		if len(bytes.TrimSpace(body)) == 0 || json.Valid(body) {
			return nil
		}
	} else if json.Unmarshal(body, out) == nil {
		return nil
	}
	return nonsense(action)
}

// list fetches a listing. The reply must have the field, though it may be
// null: callers delete things on the strength of what is not listed. If
// call.mayBeEmpty, a reply with no field at all lists nothing.
func list[T any](ctx context.Context, c *Client, call call, field string) ([]T, error) {
	var reply map[string]json.RawMessage
	call.method, call.out, call.maxReply = http.MethodGet, &reply, maxListing
	if err := c.do(ctx, call); err != nil {
		return nil, err
	}
	if call.mayBeEmpty && reply != nil && len(reply) == 0 {
		return nil, nil
	}
	var items []T
	if err := decode(call.action, reply[field], &items); err != nil {
		return nil, err
	}
	return items, nil
}

// doOn makes a call about the one thing that id names, at prefix/id/call.path.
func (c *Client) doOn(ctx context.Context, prefix, id string, call call) error {
	// Escaping leaves these as they are, and each would name another path.
	if id == "" || id == "." || id == ".." {
		return tailnet.Cannot(tailnet.Invalid, call.action, fmt.Sprintf("%q is not an ID", id))
	}
	call.path = prefix + "/" + url.PathEscape(id) + call.path
	return c.do(ctx, call)
}

// timestamp is a time that the API may give as an empty string.
type timestamp struct{ time.Time }

func (t *timestamp) UnmarshalJSON(data []byte) error {
	if string(data) == `""` {
		return nil
	}
	return t.Time.UnmarshalJSON(data)
}

func (t *timestamp) passed() bool { return !t.IsZero() && t.Before(time.Now()) }
