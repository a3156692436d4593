package l7

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/ratelimit"
)

// publicPrefixBits is the IPv6 prefix that counts as one caller from the internet, as any host there has a whole one.
const publicPrefixBits = 64

var (
	errTooLarge = errors.New("the request's body is over the route's limit")
	// refuseHidden looks like refuseNoRoute, so that the internet learns nothing of private paths.
	refuseHidden = new(*refuseNoRoute)
)

// demands is a compiled towlinev1.RequestGuard. The zero value asks nothing.
type demands struct {
	towlinev1.RequestGuard
	// owner is the route, or "" for a listener.
	owner          string
	rate           ratelimit.Limit
	authenticators []*authenticator
}

// noDemands is shared, as most rules have none.
var noDemands demands

func (c compiler) compileDemands(owner string, in towlinev1.RequestGuard) *demands {
	if !in.Demands() && !in.StatesIdentity() {
		return &noDemands
	}
	d := &demands{RequestGuard: in, owner: owner}
	if in.Rate != nil {
		d.rate = ratelimit.NewLimit("route "+owner, *in.Rate)
	}
	for _, spec := range in.Authenticators {
		d.authenticators = append(d.authenticators, c.compileAuthenticator(owner, spec))
	}
	c.signs = c.signs || len(in.SignedFor) > 0
	return d
}

// funnelRateOf gives the limit on each public address.
func funnelRateOf(listeners []towlinev1.Listener) towlinev1.Rate {
	for _, l := range listeners {
		if l.FunnelRate != nil {
			return *l.FunnelRate
		}
	}
	return towlinev1.DefaultFunnelRate
}

// hides reports whether a path is kept from a caller because that is on the internet.
func (d *demands) hides(caller *Caller, rawPath string) bool {
	return caller.Origin == FromFunnel && d.FunnelPaths != nil && !staysUnder(d.FunnelPaths, rawPath)
}

// staysUnder reports whether every reading of a path is below one of some prefixes, which may be nil.
// The prefix must be spelt as it was written, so no reading changes it, and only a climb could leave it.
func staysUnder(paths *towlinev1.Paths, raw string) bool {
	if paths == nil || !slices.ContainsFunc(paths.Prefixes, func(prefix string) bool { return hasSegments(raw, prefix) }) {
		return false
	}
	for segment := range segmentsOf(raw) {
		// Some backends overlook what loosen drops, before or after two dots.
		if end := strings.IndexAny(segment+"#", "\x00?#"); strings.Contains(segment[:end], "..") && loosen(segment) == "" {
			return false
		}
	}
	return true
}

// counted gives the address under which a caller's requests are counted. A device has one for both families.
func (c *Caller) counted() netip.Addr {
	switch address := c.Source.Addr(); {
	case c.Origin == FromFunnel && address.Is6():
		return netip.PrefixFrom(address, publicPrefixBits).Masked().Addr()
	case slices.Contains(c.Identity.Addresses, address):
		return c.Identity.Addresses[0]
	default:
		return address
	}
}

// counts has a table for each Origin, so the internet cannot fill the tailnet's.
type counts [FromCluster + 1]ratelimit.Table

// take counts the request against a limit.
func (x *exchange) take(limit ratelimit.Limit) *refusal {
	caller, site := &x.record.Caller, x.conn.site
	if site.counts.Load() == nil {
		site.counts.CompareAndSwap(nil, new(counts))
	}
	wait := site.counts.Load()[caller.Origin].Take(limit, caller.counted())
	if wait == 0 {
		return nil
	}
	seconds := strconv.Itoa(int((wait + time.Second - 1) / time.Second))
	x.out.Header().Set("Retry-After", seconds)
	return &refusal{http.StatusTooManyRequests, "too many requests: try again in " + seconds + " s"}
}

// answersEarly gives the answers that need no route: to a public address that is over its limit, and the site's public keys.
func (x *exchange) answersEarly(t *table) bool {
	if x.record.Caller.Origin == FromFunnel {
		if refused := x.take(t.funnelLimit); refused != nil {
			x.record.Path, _ = rawPath(x.in)
			x.refuse(refused)
			return true
		}
	}
	return t.signs && x.servesKeys(t)
}

// admit holds a routed request to the demands of its listener and rule, the cheapest first. Unlike route, it has effects.
func (x *exchange) admit(t *table) *refusal {
	both := x.demands()
	for _, d := range both {
		if d.Rate != nil {
			if refused := x.take(d.rate); refused != nil {
				return refused
			}
		}
		if d.MaxBodySize > 0 {
			x.body.limit = min(cmp.Or(x.body.limit, d.MaxBodySize), d.MaxBodySize)
		}
	}
	if x.body.limit > 0 && x.in.ContentLength > x.body.limit {
		return x.body.tooLarge()
	}
	if x.onlySecures() {
		return nil
	}
	if refused := x.sign(t); refused != nil {
		return refused
	}
	if b := x.target.backend; b != nil {
		x.owned = t.owned[servicePort{namespace: b.Namespace, service: b.Service}]
	}
	// No authenticator may see the caller's copy of another's header, or remove what another has set.
	for _, d := range both {
		for _, a := range d.authenticators {
			x.approval.edits = append(x.approval.edits, a.clears...)
		}
	}
	for _, d := range both {
		for _, a := range d.authenticators {
			if refused := x.authenticate(a); refused != nil {
				return refused
			}
		}
	}
	return nil
}

// demands gives those of a routed request.
func (x *exchange) demands() [2]*demands { return [2]*demands{x.listener.demands, x.rule.demands} }

// onlySecures reports whether the answer sends the caller to the same URL over TLS. A login's cookies come only there.
func (x *exchange) onlySecures() bool {
	f := x.target.filters
	return x.target.backend == nil && !x.conn.arrival.TLS && f.redirect.Scheme == "https" && f.host == "" && f.path == nil
}

func (b *requestBody) tooLarge() *refusal {
	return &refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the request's body is over the limit of %d bytes", b.limit)}
}

func (b *requestBody) overLimit() bool { return b.limit > 0 && b.bytes.Load() > b.limit }

// groundsOf tells doctor what a request must still pass after its caller is admitted.
func (x *exchange) groundsOf(t *table) (grounds []string) {
	if x.record.Caller.Origin == FromFunnel {
		grounds = append(grounds, "each public address is limited to "+t.funnelRate.String())
	}
	for _, d := range x.demands() {
		if d.Rate != nil {
			grounds = append(grounds, "each caller is limited to "+d.Rate.String())
		}
		if d.MaxBodySize > 0 {
			grounds = append(grounds, fmt.Sprintf("a body is limited to %d bytes", d.MaxBodySize))
		}
		for _, a := range d.authenticators {
			if !staysUnder(a.Skip, x.record.Path) {
				grounds = append(grounds, "Service "+a.Backend.Service+" must still approve each request")
			}
		}
	}
	return grounds
}
