package l7

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/pick"
	"github.com/towline-k8s/towline/internal/proxy/ratelimit"
)

const (
	httpPort  = 80
	httpsPort = 443
)

// table is one version of a Site's settings. It never changes.
type table struct {
	ports   []port
	funnel  bool
	onPodIP bool
	// guarded is true if any answer depends on the caller's identity or grants.
	guarded bool
	// verified are the pools for backends with TLS settings of their own.
	verified map[string]*tlsPools
	// clientCertificate is handed from each table to the next. It may be nil.
	clientCertificate func(towlinev1.SecretRef) (*tls.Certificate, error)
	hasCORS           bool
	// signs is true if some route signs its callers' identity, perhaps for one of domains.
	signs   bool
	domains []string
	// owned are the headers that callers cannot set, for each Service whatever its port.
	owned map[servicePort]ownedHeaders
	// funnelLimit is funnelRate, compiled.
	funnelRate  towlinev1.Rate
	funnelLimit ratelimit.Limit
	// fault is the first thing that could not be compiled.
	fault error
}

type port struct {
	number    uint16
	tls       bool
	listeners pick.Hosts[*listener]
}

// listener gives the most specific one for a host, or nil.
func (p *port) listener(host string) *listener {
	for l, wild := range p.listeners.Matching(host) {
		if !l.singleLabel || !strings.Contains(wild, ".") {
			return l
		}
	}
	return nil
}

// compiler makes one table.
type compiler struct {
	*table
	transports *transports
	// reusable are the last table's pools, whose connections stay in use.
	reusable map[string]*tlsPools
	balanced map[servicePort]balanced
}

// newTable compiles a spec. It always gives a table, since the one that would
// stay in force might be wider: a bad rule only answers 500. The error is the table's fault.
func newTable(spec towlinev1.HTTP, pools *transports, last *table) (*table, error) {
	c := compiler{table: &table{funnel: spec.Funnel, onPodIP: spec.OnPodIP}, transports: pools, reusable: last.verified}
	c.balanced, c.clientCertificate = map[servicePort]balanced{}, last.clientCertificate
	listeners := spec.Listeners()
	c.domains, c.funnelRate = spec.Domains, funnelRateOf(listeners)
	c.funnelLimit = ratelimit.NewLimit("funnel", c.funnelRate)
	for i, in := range listeners {
		c.addListener(i, in)
	}
	return c.table, c.fault
}

func (c compiler) addListener(index int, in towlinev1.Listener) {
	l := &listener{guard: c.compileGuard(in.Name, in.Guard), certificates: in.Certificates, singleLabel: in.SingleLabel}
	switch in.Protocol {
	case towlinev1.ListenHTTP, towlinev1.ListenHTTPS:
	case towlinev1.ListenTLS, towlinev1.ListenPassthrough:
		// Its connections never come here, but its hosts are not for others to serve.
		l.relayed, in.Rules = true, nil
	default:
		return
	}
	l.demands, l.namesHost = c.compileDemands("", in.RequestGuard), in.Host != ""
	c.guarded = c.guarded || inUse(in.Guard)
	for i, spec := range in.Rules {
		r := c.compileRule(c.ownHeaders(in.Guard, spec))
		if r == nil {
			continue
		}
		if len(in.SignedFor) > 0 && r.demands == &noDemands {
			r.demands = &demands{owner: spec.Name} // Its tokens name it.
		}
		r.position = wire.RulePosition{Listener: index, Rule: i}
		for host := range pick.Patterns(spec.Hosts) {
			l.rules.Add(host, r)
		}
		l.guardsRules = l.guardsRules || spec.Protects()
		c.guarded = c.guarded || inUse(spec.Guard)
	}
	encrypted := in.Protocol != towlinev1.ListenHTTP
	if p := c.port(uint16(in.Port), encrypted); p.tls == encrypted {
		p.listeners.Add(in.Host, l)
	} else {
		c.note(in.Name, fmt.Errorf("port %d cannot be served both with and without TLS", in.Port))
	}
}

// port finds or adds a port. The result is valid until the next call.
func (c compiler) port(number uint16, encrypted bool) *port {
	if !slices.ContainsFunc(c.ports, func(p port) bool { return p.number == number }) {
		c.ports = append(c.ports, port{number: number, tls: encrypted})
	}
	return c.find(number)
}

func (c compiler) note(name string, err error) {
	if c.fault == nil {
		c.fault = fmt.Errorf("%s: %w", cmp.Or(name, "a route"), err)
	}
}

func (t *table) find(number uint16) *port {
	for i := range t.ports {
		if t.ports[i].number == number {
			return &t.ports[i]
		}
	}
	return nil
}

// admits reports whether connections may come this way.
func (t *table) admits(a Arrival) bool {
	if p := t.find(a.Port); p == nil || p.tls != a.TLS {
		return false
	}
	if a.Origin == FromFunnel {
		return t.funnel && a.TLS
	}
	return a.Origin != FromCluster || t.onPodIP
}

// listenerFor finds the listener for a request's host. Over TLS it must be the
// one that the handshake was for, whose certificate the client has checked.
func (t *table) listenerFor(number uint16, host, serverName string) (*listener, *refusal) {
	p := t.find(number)
	if p == nil {
		return nil, refuseNoRoute
	}
	l := p.listener(host)
	switch {
	case l == nil:
		return nil, refuseNoRoute
	case l.relayed, p.tls && p.listener(serverName) != l:
		return nil, refuseMisdirected
	}
	return l, nil
}

// withoutPort gives a Host header's name, or its address as a URL spells it.
// Only digits are a port: a backend might find another host in "a:1,b".
func withoutPort(host string) string {
	if i := strings.LastIndexByte(host, ':'); i >= 0 && strings.Trim(host[i+1:], "0123456789") == "" {
		return host[:i]
	}
	return host
}

// routeHost spells a Host header as routes do.
func routeHost(host string) string { return names.CanonicalDNS(withoutPort(host)) }
