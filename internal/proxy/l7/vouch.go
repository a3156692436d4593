package l7

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/proxy/access"
	"github.com/towline-k8s/towline/internal/proxy/assertion"
	"github.com/towline-k8s/towline/internal/proxy/header"
)

const loginHeader = "Tailscale-User-Login"

var refuseUnsigned = &refusal{http.StatusServiceUnavailable,
	"the route is closed, as the proxy cannot sign your identity: the events of its Ingress or Gateway say why"}

// Signing is what a Site needs to sign its callers' identity.
type Signing struct {
	Signer *assertion.Signer
	// FQDN is the site's own name.
	FQDN string
}

// SignWith replaces the Site's Signing. While that is nil, the routes that sign admit nobody.
func (s *Site) SignWith(signing *Signing) { s.signing.Store(signing) }

// clearing gives the edits that remove some headers in every spelling.
func clearing(headers []string) (edits headerEdits) {
	for _, name := range headers {
		edits = append(edits, headerEdit{name: http.CanonicalHeaderKey(name), spelling: header.Spelling(name), clears: true})
	}
	return edits
}

// ownUserHeaders keeps callers from setting a rule's user headers on any route to its Services, which
// cannot tell by which route a request came. It gives the rule with its conditions on them put on the true login.
func (c compiler) ownUserHeaders(listener towlinev1.Guard, in towlinev1.Rule) towlinev1.Rule {
	for _, edit := range clearing(slices.Concat(listener.UserHeaders, in.UserHeaders)) {
		for _, target := range in.Targets {
			service := servicePort{namespace: target.Backend.Namespace, service: target.Backend.Service}
			if c.userHeaders == nil {
				c.userHeaders = map[servicePort]headerEdits{}
			}
			if !slices.ContainsFunc(c.userHeaders[service], func(known headerEdit) bool { return known.spelling == edit.spelling }) {
				c.userHeaders[service] = append(c.userHeaders[service], edit)
			}
		}
		for i, condition := range in.Match.Headers {
			if header.Spells(condition.Name, edit.spelling) {
				in.Match.Headers[i].Name = loginHeader
			}
		}
	}
	return in
}

// servesKeys answers a request for the public keys. No access rule covers them, as the backend that needs them passes none.
func (x *exchange) servesKeys(t *table) bool {
	if !strings.Contains(x.in.RequestURI, names.JWKSPath) || x.in.Method != http.MethodGet && x.in.Method != http.MethodHead {
		return false
	}
	path, refused := checkedPath(x.in)
	l, _ := t.listenerFor(x.conn.arrival.Port, routeHost(x.in.Host), x.conn.serverName)
	if refused != nil || path != names.JWKSPath || l == nil || l.demands.hides(&x.record.Caller, path) {
		return false
	}
	x.record.Path = path
	signing := x.conn.site.signing.Load()
	if signing == nil {
		x.refuse(refuseUnsigned)
		return true
	}
	x.answering(http.StatusOK)
	x.out.Header().Set("Content-Type", "application/json")
	x.out.Header().Set("Cache-Control", "max-age=300")
	_, _ = x.out.Write(signing.Signer.JWKS()) // It fails only if the caller has left.
	return true
}

// sign finds the request's token, if its route signs and its caller is a tailnet device.
func (x *exchange) sign(t *table) *refusal {
	if len(x.listener.demands.SignedFor)+len(x.rule.demands.SignedFor) == 0 {
		return nil
	}
	signing, caller := x.conn.site.signing.Load(), &x.record.Caller
	if signing == nil {
		return refuseUnsigned
	}
	if caller.Origin != FromTailnet || caller.Identity.Node == "" {
		return nil
	}
	// A host that no listener, rule or domain names is the caller's own choice, and may be another site's.
	host := routeHost(x.in.Host)
	if !x.listener.namesHost && !x.rule.namesHosts && !slices.Contains(t.domains, host) {
		host = signing.FQDN
	}
	only := slices.Concat(x.listener.guard.PassCapabilities(), x.rule.guard.PassCapabilities())
	if x.token, x.record.Err = signing.Signer.Token(&caller.Identity, host, only); x.record.Err != nil {
		return refuseUnsigned
	}
	return nil
}

// vouch has the last word on the headers that a route's guards own.
func (x *exchange) vouch(out *http.Request) {
	for _, edits := range [...]headerEdits{x.approval.edits, x.owned} {
		edits.apply(out.Header)
		for _, edit := range edits {
			edit.clear(out.Trailer)
		}
	}
	for _, d := range x.demands() {
		for _, name := range d.UserHeaders {
			if login := x.callerHeaders[loginHeader]; login != nil {
				out.Header[http.CanonicalHeaderKey(name)] = login
			}
		}
	}
	if x.token != "" {
		out.Header[names.HeaderAssertion] = []string{x.token}
	}
}

// forbidden words refuseCaller. Only a device of the tailnet is told who is allowed.
func (x *exchange) forbidden() *refusal {
	caller := &x.record.Caller
	id, address := &caller.Identity, caller.Source.Addr().String()
	if caller.Origin != FromTailnet || id.Node == "" {
		return &refusal{http.StatusForbidden, refuseCaller.text + ": you call from " + address + ", with no tailnet identity"}
	}
	guards := []*access.Guard{&x.listener.guard}
	q := question{Request: x.in, host: routeHost(x.in.Host), caller: caller, stated: x.callerHeaders, certificate: x.statedCertificate}
	if found := x.listener.lookup(&q, literally.read(x.record.Path)); found != nil {
		guards = append(guards, &found.guard)
	}
	need := "the path resembles that of a guarded route, so spell it as that route does"
	if grounds, denied := access.Explain(caller.forGuards(), guards...); denied {
		need = grounds[len(grounds)-1]
	}
	who := cmp.Or(strings.Join(id.Tags, ", "), id.Login)
	return &refusal{http.StatusForbidden, refuseCaller.text + ": you are " + who + " on " + id.Node + " at " + address + ", and " + need}
}
