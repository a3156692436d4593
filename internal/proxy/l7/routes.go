package l7

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/access"
	"github.com/towline-k8s/towline/internal/proxy/header"
	"github.com/towline-k8s/towline/internal/proxy/pick"
)

// listener is the rules for some hosts on one port.
type listener struct {
	guard        access.Guard
	demands      *demands
	certificates []towlinev1.SecretRef
	rules        pick.Hosts[*rule]
	// guardsRules is true if some rule admits fewer callers than the listener.
	guardsRules bool
	// singleLabel is true if its wildcard stands for exactly one label.
	singleLabel bool
	// namesHost is false for one that takes every host.
	namesHost bool
	// relayed is true for one that takes TLS, but not as HTTP.
	relayed bool
}

// question is what rules are matched against, besides a reading of the path.
type question struct {
	*http.Request
	host   string
	caller *Caller
	// stated are the headers that the proxy sets about the caller.
	stated http.Header
	// certificate is the proxy's value of clientCertificateHeader, if any.
	certificate string
	// query is parsed when a rule first asks for it.
	query url.Values
}

// header gives the values that a condition on a canonical name sees. Where only
// the proxy may set it, they are the proxy's: a caller's own would pick any route.
func (q *question) header(name string) []string {
	switch {
	case name == "Host", name == "X-Forwarded-Host":
		return []string{q.Host}
	case name == clientCertificateHeader && q.certificate != "":
		return []string{q.certificate}
	case header.IsReserved(name):
		return q.stated[name]
	}
	return q.Header[name]
}

// route finds the rule for a path as the client sent it, if the caller may use it.
func (l *listener) route(q *question, rawPath string) (*rule, *refusal) {
	if l.demands.hides(q.caller, rawPath) {
		return nil, refuseHidden
	}
	if !q.caller.meets(&l.guard) {
		return nil, refuseCaller
	}
	found := l.lookup(q, literally.read(rawPath))
	if found == nil {
		return nil, refuseNoRoute
	}
	if found.demands.hides(q.caller, rawPath) {
		return nil, refuseHidden
	}
	if !q.caller.meets(&found.guard) {
		return nil, refuseCaller
	}
	refused := l.confirm(q, rawPath, found)
	if refused == nil && (changesWhenDecodedTwice(rawPath) || l.guardsRules && strings.Contains(rawPath, "%")) {
		// Behind another proxy, an application sees the path decoded twice.
		decoded := decodeLeniently(rawPath)
		refused = cmp.Or(l.confirmReading(q, literally.read(decoded), found), l.confirm(q, decoded, found))
	}
	if refused != nil {
		return nil, refused
	}
	return found, nil
}

// confirm checks that every reading of a path leads to the same rule. The
// backend gets the path unchanged, and may read it in its own way.
func (l *listener) confirm(q *question, rawPath string, found *rule) (refused *refusal) {
	if l.guardsRules {
		if refused = l.confirmReading(q, literally.read(rawPath), found); refused != nil {
			return refused
		}
	}
	for r := range liberties(rawPath).subsets() {
		if len(rawPath) > maxOddPath {
			return refuseLongPath
		}
		switch other := l.confirmReading(q, r.read(rawPath), found); other {
		case nil:
		case refuseAmbiguous:
			refused = other
		default:
			return other
		}
	}
	return refused
}

func (l *listener) confirmReading(q *question, path string, found *rule) *refusal {
	switch other := l.lookup(q, path); {
	case other == nil:
		return refuseNoRoute
	case other != found:
		return refuseAmbiguous
	case l.guardsRules && l.resemblesForbidden(q, path, found):
		return refuseCaller
	}
	return nil
}

func (l *listener) lookup(q *question, path string) *rule {
	merged := mergeSlashes(path)
	for r := range l.rules.Matching(q.host) {
		if r.path.takes(path, merged) && r.takes(q) {
			return r
		}
	}
	return nil
}

// resemblesForbidden reports whether a lenient backend could take a path for
// that of a rule which comes before found, and which the caller may not use, or only on its demands.
func (l *listener) resemblesForbidden(q *question, path string, found *rule) bool {
	loose := loosen(path)
	for r := range l.rules.Matching(q.host) {
		if r == found {
			break
		}
		evaded := r.demands.Demands() && r.demands.owner != found.demands.owner
		if (evaded || r.guard.Restricts()) && r.path.resembles(loose) && r.takes(q) && (evaded || !q.caller.meets(&r.guard)) {
			return true
		}
	}
	return false
}
