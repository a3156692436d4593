package l7

import (
	"cmp"
	"fmt"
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

// ownedHeaders remove a caller's copies of the headers that a Service believes.
type ownedHeaders struct {
	// user are those for the login, and approved those that an authenticator sets.
	user, approved headerEdits
}

// ownHeaders keeps callers from setting the headers of a rule's guards on any route to its Services, which
// cannot tell by which route a request came. It gives the rule with its conditions on user headers put on
// the true login. With one on an authenticator's header, which has no value yet, the rule serves nobody.
func (c compiler) ownHeaders(listener towlinev1.Guard, in towlinev1.Rule) towlinev1.Rule {
	own := ownedHeaders{user: clearing(slices.Concat(listener.UserHeaders, in.UserHeaders))}
	for _, a := range slices.Concat(listener.Authenticators, in.Authenticators) {
		own.approved = append(own.approved, slices.DeleteFunc(clearing(a.Headers), headerEdit.isCredential)...)
	}
	if len(own.user)+len(own.approved) == 0 {
		return in
	}
	if c.owned == nil {
		c.owned = map[servicePort]ownedHeaders{}
	}
	for _, target := range in.Targets {
		service := servicePort{namespace: target.Backend.Namespace, service: target.Backend.Service}
		known := c.owned[service]
		c.owned[service] = ownedHeaders{known.user.with(own.user), known.approved.with(own.approved)}
	}
	for i, condition := range in.Match.Headers {
		switch {
		case own.user.covers(condition.Name):
			in.Match.Headers[i].Name = loginHeader
		case own.approved.covers(condition.Name):
			c.note(in.Name, fmt.Errorf("header %q is matched before the authenticator sets it: remove the match", condition.Name))
			in.Targets, in.Filters.Redirect = nil, nil
		}
	}
	return in
}

func (edits headerEdits) covers(name string) bool {
	return slices.ContainsFunc(edits, func(edit headerEdit) bool { return header.Spells(name, edit.spelling) })
}

// with adds the edits of further headers.
func (edits headerEdits) with(more headerEdits) headerEdits {
	for _, edit := range more {
		if !edits.covers(edit.name) {
			edits = append(edits, edit)
		}
	}
	return edits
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
	if x.token, x.record.Err = signing.Signer.Token(&caller.Identity, host, x.rule.demands.owner, only); x.record.Err != nil {
		return refuseUnsigned
	}
	return nil
}

// vouch has the last word on the headers that a route's guards own.
func (x *exchange) vouch(out *http.Request) {
	x.approval.edits.applyTo(out)
	x.owned.user.applyTo(out)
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
