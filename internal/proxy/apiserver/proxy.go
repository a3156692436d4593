// Package apiserver passes tailnet callers' requests to the Kubernetes API
// server, as the caller's tailnet identity or with the caller's own
// credentials. Where the tailnet's policy asks for it, it reports requests and
// streams exec and attach sessions to a recorder.
package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"tailscale.com/client/tailscale/apitype"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/header"
)

// Options configure a Proxy.
type Options struct {
	// Config reaches the API server. Its credentials are used only to impersonate.
	Config *rest.Config
	// Dial connects to recorders, over the tailnet.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Metrics receives the counters. It may be nil.
	Metrics prometheus.Registerer
}

// Proxy forwards requests. It is safe for concurrent use.
type Proxy struct {
	target                   *url.URL
	authenticated, anonymous http.RoundTripper
	dial                     func(ctx context.Context, network, address string) (net.Conn, error)
	events                   *http.Client

	proxied, sessionsAttempted, sessionsUploaded, eventsAttempted prometheus.Counter
}

// New returns a Proxy.
func New(opts Options) (*Proxy, error) {
	config := rest.CopyConfig(opts.Config)
	// Only HTTP/1.1 can upgrade, and bodies pass as they are.
	config.NextProtos, config.DisableCompression = []string{"http/1.1"}, true
	target, _, targetErr := rest.DefaultServerUrlFor(config)
	authenticated, authenticatedErr := rest.TransportFor(config)
	anonymous, anonymousErr := rest.TransportFor(rest.AnonymousClientConfig(config))
	if err := errors.Join(targetErr, authenticatedErr, anonymousErr); err != nil {
		return nil, fmt.Errorf("preparing connections to the API server: %w", err)
	}
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(opts.Metrics).NewCounter(prometheus.CounterOpts{Name: "k8s_auth_proxy_" + name, Help: help})
	}
	return &Proxy{
		target: target, authenticated: authenticated, anonymous: anonymous,
		dial:              opts.Dial,
		events:            newEventClient(opts.Dial),
		proxied:           counter("requests_proxied", "Requests passed to the API server."),
		sessionsAttempted: counter("session_recordings_attempted", "Sessions for which a recorder was tried."),
		sessionsUploaded:  counter("session_recordings_uploaded", "Sessions that a recorder took in full."),
		eventsAttempted:   counter("api_request_event_recording_attempted", "Requests for which a recorder was tried."),
	}, nil
}

// Arrival says where a request arrived, and from whom.
type Arrival struct {
	Mode towlinev1.APIServerMode
	// FQDN is the name under which the proxy serves.
	FQDN   string
	Source netip.Addr
	// Who is nil for a caller that the tailnet does not know.
	Who *apitype.WhoIsResponse
}

// Serve answers one request.
func (p *Proxy) Serve(w http.ResponseWriter, r *http.Request, arrival Arrival) {
	impersonating := arrival.Mode == towlinev1.APIServerImpersonate
	c, ok := admit(w, r, arrival)
	if !ok {
		return
	}
	info := describe(r)
	if c.events && len(c.recorders) > 0 {
		if err := p.report(r, c, info); err != nil && c.stopsAt(w, "this request", err) {
			return
		}
	}

	forward := httputil.ReverseProxy{
		Transport: p.anonymous,
		Rewrite: func(pr *httputil.ProxyRequest) {
			pr.SetURL(p.target)
			stateArrival(pr, arrival.Source)
			if impersonating {
				impersonate(pr.Out.Header, c)
			}
		},
		ErrorHandler: failed,
		ErrorLog:     slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	if impersonating {
		forward.Transport = p.authenticated
	}
	// The recorder comes first: once the API server has the request, the command runs.
	if isSession(r, info) && len(c.recorders) > 0 {
		if s, err := p.openSession(r, c, info); err == nil {
			defer s.finish()
			r.Header.Del("Sec-Websocket-Extensions") // Compressed frames could not be read.
			forward.ModifyResponse = s.attach
		} else if c.stopsAt(w, "this session", err) {
			return
		}
	}
	p.proxied.Inc()
	forward.ServeHTTP(w, r)
}

// admit gives the caller, or refuses the request.
func admit(w http.ResponseWriter, r *http.Request, arrival Arrival) (*caller, bool) {
	c, callerErr := newCaller(arrival.Who)
	switch originErr := checkOrigin(r, arrival.FQDN); {
	case r.URL.Opaque != "":
		// Such a target would be sent as it is, and describe would see no path in it.
		refuse(w, http.StatusBadRequest, "the request target is not a valid path")
	case originErr != nil && arrival.Mode == towlinev1.APIServerImpersonate:
		refuse(w, http.StatusForbidden, originErr.Error())
	case callerErr != nil:
		refuse(w, http.StatusInternalServerError, callerErr.Error())
	case c.enforce && len(c.recorders) == 0:
		refuse(w, http.StatusForbidden, "the tailnet's policy enforces recording, and no recorder is available: "+
			"start a device with the grant's recorder tag")
	default:
		return c, true
	}
	return nil, false
}

// stopsAt handles a failure to record, and reports whether it has refused the request.
func (c *caller) stopsAt(w http.ResponseWriter, what string, err error) bool {
	slog.Warn("cannot record", "what", what, "user", c.user, "enforced", c.enforce, "error", err)
	if c.enforce {
		refuse(w, http.StatusBadGateway, "the tailnet's policy enforces recording, and no recorder took "+what+
			": check that one runs, and that the proxy may reach it")
	}
	return c.enforce
}

// stateArrival replaces what the caller says about its address, which the API server's audit log would believe.
func stateArrival(pr *httputil.ProxyRequest, source netip.Addr) {
	header.StripReserved(pr.Out.Header)
	header.StripReserved(pr.Out.Trailer)
	header.SetAddress(pr.Out.Header, source)
	header.SetHost(pr.Out.Header, pr.In.Host)
	pr.Out.Header.Set("X-Forwarded-Proto", "https")
}

// impersonate runs after the headers that Connection names have been removed,
// so a caller cannot remove the ones set here.
func impersonate(h http.Header, c *caller) {
	for name := range h {
		if lower := strings.ToLower(name); lower == "authorization" || strings.HasPrefix(lower, "impersonate-") {
			delete(h, name)
		}
	}
	h.Set(transport.ImpersonateUserHeader, c.user)
	for _, group := range c.groups {
		h.Add(transport.ImpersonateGroupHeader, group)
	}
}

// failures limits the lines about requests that get no answer.
var failures = rate.Sometimes{Interval: 10 * time.Second}

func failed(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil {
		panic(http.ErrAbortHandler) // Nobody is left to answer.
	}
	failures.Do(func() {
		slog.Warn("request to the API server failed", "method", r.Method, "path", r.URL.Path, "error", err)
	})
	refuse(w, http.StatusBadGateway, "the proxy cannot pass this to the API server: "+err.Error())
}

// refuse answers with a Status, which Kubernetes clients show to the user.
func refuse(w http.ResponseWriter, code int, message string) {
	status := metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status: metav1.StatusFailure, Code: int32(code), Message: message}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(status) // It fails only if the caller has left.
}
