package l7

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/header"
)

const (
	// AuthTimeout bounds an authenticator's answer.
	AuthTimeout = 10 * time.Second
	// maxAuthBody is how much of that answer is read, to keep its connection.
	maxAuthBody = 64 << 10
)

var (
	refuseNoAuthenticator = &refusal{http.StatusServiceUnavailable,
		"the route is closed, as its authenticator gives no verdict: the events of its Ingress or Gateway say why"}
	refuseUnauthenticated = &refusal{http.StatusUnauthorized, "the route's authenticator asks for a login"}
	refuseUnauthorized    = &refusal{http.StatusForbidden, "the route's authenticator refuses this request"}

	// unaskedHeaders are about the caller's connection, body or cache, and would change what the question means.
	unaskedHeaders = slices.Concat(framingHeaders, []string{
		"expect", "proxy-connection", "content-encoding", "range", "if-range", "if-match", "if-none-match",
		"if-modified-since", "if-unmodified-since", "x-original-method", "x-auth-request-redirect",
	})
)

// authenticator is a compiled towlinev1.Authenticator.
type authenticator struct {
	towlinev1.Authenticator
	// backend is nil if it could not be compiled.
	backend *backend
	url     *url.URL
	// clears removes a caller's own copies of Headers.
	clears headerEdits
}

// approval is what a request's authenticators have said.
type approval struct {
	// edits are for the request, and cookies for its answer.
	edits   headerEdits
	cookies []string
}

func (c compiler) compileAuthenticator(owner string, in towlinev1.Authenticator) *authenticator {
	a := &authenticator{Authenticator: in, clears: clearing(in.Headers)}
	var err error
	if a.url, err = url.Parse(in.URL); err == nil {
		a.backend, err = c.compileBackend(in.Backend)
	}
	if err != nil {
		c.note(owner, err)
	}
	return a
}

// isCredential reports whether the header is one that callers log in with, and so may send.
func (edit headerEdit) isCredential() bool {
	return edit.name == "Authorization" || edit.name == "Cookie"
}

// authenticate asks an authenticator about the request. Only a status of 2xx lets that pass.
func (x *exchange) authenticate(a *authenticator) *refusal {
	if staysUnder(a.Skip, x.record.Path) {
		return nil
	}
	if a.backend == nil {
		return refuseNoAuthenticator
	}
	ctx, cancel := context.WithTimeoutCause(x.in.Context(), AuthTimeout, errTimeout)
	defer cancel()
	resp, err := a.backend.roundTrip(x.question(a).WithContext(ctx), x.conn.arrival.Source.Addr())
	if err != nil {
		x.abortIfGone(err)
		x.conn.site.logFailure(a.Backend.Service, a.backend.explain(err), err)
		return refuseNoAuthenticator
	}
	_, _ = io.CopyN(io.Discard, resp.Body, maxAuthBody)
	_ = resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return x.relayRefusal(a, resp)
	}
	for _, edit := range a.clears {
		if edit.values = resp.Header[edit.name]; edit.values != nil {
			x.approval.edits = append(x.approval.edits, edit)
		}
	}
	x.approval.cookies = append(x.approval.cookies, resp.Header["Set-Cookie"]...)
	return nil
}

// question is the request without its body, described in the headers of both ingress-nginx and Traefik.
func (x *exchange) question(a *authenticator) *http.Request {
	h := http.Header{"User-Agent": {""}} // Otherwise net/http sends its own.
	for name, values := range x.in.Header {
		if !header.IsReserved(name) && !slices.Contains(unaskedHeaders, header.Spelling(name)) {
			h[name] = values
		}
	}
	for _, edit := range slices.Concat(x.owned.approved, x.approval.edits, x.owned.user) {
		// An authenticator that passes on the caller's credential must see it first.
		if edit.values != nil || !edit.isCredential() {
			headerEdits{edit}.apply(h)
		}
	}
	if loginStepOf(h) != noLogin {
		h.Del("Authorization") // It would log in a connection that other callers share.
	}
	for name, values := range x.callerHeaders {
		h[name] = values
	}
	header.SetHost(h, x.in.Host)
	uri := x.requestURI()
	h.Set("X-Forwarded-Proto", x.scheme())
	h.Set("X-Forwarded-Method", x.in.Method)
	h.Set("X-Forwarded-Uri", uri)
	h.Set("X-Original-Method", x.in.Method)
	h.Set("X-Original-Url", x.scheme()+"://"+x.in.Host+uri)
	h.Set("X-Auth-Request-Redirect", uri)
	return &http.Request{Method: http.MethodGet, URL: a.url, Host: a.url.Host, Header: h, ProtoMajor: 1, ProtoMinor: 1}
}

// relayRefusal gives the caller what it needs to log in, and nothing else of the answer.
func (x *exchange) relayRefusal(a *authenticator, resp *http.Response) *refusal {
	refused, passed := refuseUnauthorized, []string{"Set-Cookie", "Www-Authenticate"}
	switch status := resp.StatusCode; {
	case status == http.StatusForbidden:
	case status == http.StatusUnauthorized && a.SignIn != "" && !isGRPC(x.in):
		refused = &refusal{http.StatusFound, refuseUnauthenticated.text}
		x.out.Header().Set("Location", signInURL(a.SignIn, x.scheme(), x.in.Host, x.requestURI()))
	case status == http.StatusUnauthorized:
		refused = refuseUnauthenticated
	case status/100 == 3 && resp.Header.Get("Location") != "":
		refused, passed = &refusal{status, refuseUnauthenticated.text}, append(passed, "Location")
	default:
		x.conn.site.logFailure(a.Backend.Service,
			&refusal{status, "the authenticator answered neither 2xx, 401, 403 nor a redirect: check the path in its URL"}, nil)
		return refuseNoAuthenticator
	}
	for _, name := range passed {
		if values := resp.Header[name]; values != nil {
			x.out.Header()[name] = values
		}
	}
	x.out.Header().Set("Cache-Control", "no-store")
	return refused
}

// signInURL fills in a pattern. As in ingress-nginx, the parameter rd leads back, unless the pattern has one.
func signInURL(pattern, scheme, host, uri string) string {
	location := strings.NewReplacer(wire.SignInVariables(scheme, withoutPort(host), host, uri, url.QueryEscape(uri))...).Replace(pattern)
	switch back := "rd=" + url.QueryEscape(scheme+"://"+host+uri); {
	case strings.Contains(pattern, "?rd="), strings.Contains(pattern, "&rd="):
		return location
	case strings.Contains(location, "?"):
		return location + "&" + back
	default:
		return location + "?" + back
	}
}

// requestURI is the path and query as the caller sent them.
func (x *exchange) requestURI() string {
	if _, query, ok := strings.Cut(x.in.RequestURI, "?"); ok {
		return x.record.Path + "?" + query
	}
	return x.record.Path
}

func (x *exchange) scheme() string {
	if x.conn.arrival.TLS {
		return "https"
	}
	return "http"
}
