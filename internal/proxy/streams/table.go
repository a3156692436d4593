package streams

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/access"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/pick"
)

// table is one version of a Server's listeners. It never changes.
type table struct {
	ports map[portKey]*port
	// guarded is true if any listener or rule can refuse a caller.
	guarded bool
}

type portKey struct {
	network l4.Network
	number  uint16
}

type port struct {
	// byName is true where a TLS server name chooses the listener.
	byName    bool
	listeners pick.Hosts[*listener]
}

type listener struct {
	protocol     towlinev1.ListenerProtocol
	certificates []towlinev1.SecretRef
	guard        access.Guard
	rules        pick.Hosts[*rule]
}

type rule struct {
	guard access.Guard
	// backends yields nil for a share that is refused.
	backends pick.Weighted[*backend]
	// addresses are those of every backend that has a share.
	addresses map[netip.AddrPort]bool
	// balancers are those of the same backends.
	balancers []*l4.Balancer
	// position is where the spec has it.
	position wire.RulePosition
}

type backend struct {
	addresses []netip.AddrPort
	turn      atomic.Uint32
	// balancer, if set, chooses in place of the turn.
	balancer *l4.Balancer
}

// Relays reports whether a listener is one that a Server is needed for.
func Relays(l towlinev1.Listener) bool {
	return slices.Contains([]towlinev1.ListenerProtocol{
		towlinev1.ListenTCP, towlinev1.ListenUDP, towlinev1.ListenTLS, towlinev1.ListenPassthrough,
	}, l.Protocol)
}

func keyOf(l towlinev1.Listener) portKey {
	if l.Protocol == towlinev1.ListenUDP {
		return portKey{l4.UDP, uint16(l.Port)}
	}
	return portKey{l4.TCP, uint16(l.Port)}
}

// newTable always gives a table, and the first fault in it.
func newTable(listeners []towlinev1.Listener) (t *table, fault error) {
	t = &table{ports: map[portKey]*port{}}
	for index, in := range listeners {
		if !Relays(in) {
			continue
		}
		byName := in.Protocol == towlinev1.ListenTLS || in.Protocol == towlinev1.ListenPassthrough
		p := cmp.Or(t.ports[keyOf(in)], &port{byName: byName})
		t.ports[keyOf(in)] = p
		if p.byName != byName {
			fault = cmp.Or(fault, fmt.Errorf("%s: port %d cannot be served both with and without TLS", in.Name, in.Port))
			continue
		}
		guard, err := access.Compile(in.Name, in.Guard)
		fault, t.guarded = cmp.Or(fault, err), t.guarded || in.Restricts() || in.Clients != nil
		l := &listener{protocol: in.Protocol, certificates: in.Certificates, guard: guard}
		for i, spec := range in.Rules {
			r, err := newRule(spec)
			r.position = wire.RulePosition{Listener: index, Rule: i}
			fault, t.guarded = cmp.Or(fault, err), t.guarded || spec.Restricts()
			for host := range pick.Patterns(spec.Hosts) {
				l.rules.Add(host, r)
			}
		}
		p.listeners.Add(in.Host, l)
	}
	for _, in := range listeners {
		if p := t.ports[keyOf(in)]; p != nil && p.byName && in.Protocol == towlinev1.ListenHTTPS {
			p.listeners.Add(in.Host, &listener{protocol: in.Protocol})
		}
	}
	return t, fault
}

func newRule(in towlinev1.Rule) (r *rule, fault error) {
	r = &rule{addresses: map[netip.AddrPort]bool{}}
	r.guard, fault = access.Compile(in.Name, in.Guard)
	for _, target := range in.Targets {
		if target.Invalid || target.Weight <= 0 {
			r.backends.Add(nil, target.Weight)
			continue
		}
		b := &backend{}
		for _, text := range target.Backend.Addresses {
			address, err := netip.ParseAddrPort(text)
			if err != nil {
				fault = fmt.Errorf("%s: address %q is not ip:port: %w", in.Name, text, err)
				continue
			}
			b.addresses, r.addresses[address] = append(b.addresses, address), true
		}
		if target.Backend.NeedsEndpoints() {
			var err error
			b.balancer, err = l4.NewBalancer(target.Backend, b.addresses)
			r.balancers, fault = append(r.balancers, b.balancer), cmp.Or(fault, err)
		}
		r.backends.Add(b, target.Weight)
	}
	return r, fault
}

// listener finds who takes a flow, or nil. name is its TLS server name, if any.
func (t *table) listener(flow l4.Flow, name string) *listener {
	if p := t.ports[portKey{flow.Network, flow.Destination.Port()}]; p != nil {
		return p.listeners.Best(name)
	}
	return nil
}

// route finds the listener and the rule that take a flow, or two nils.
func (t *table) route(flow l4.Flow, name string) (*listener, *rule) {
	if l := t.listener(flow, name); l != nil {
		if r := l.rules.Best(name); r != nil {
			return l, r
		}
	}
	return nil, nil
}
