package l4

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pires/go-proxyproto"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/access"
)

// Forwarder is a Relay that sends flows from the tailnet where a Forward says.
// It refuses every flow until the first Update.
type Forwarder struct {
	*Relay
	identify access.Identify
	changed  func()
	// follow may be nil.
	follow func(Plan)
	table  atomic.Pointer[table]

	mu sync.Mutex // orders the writers of table
	// spec is the one in force, or nil.
	spec        *towlinev1.Forward
	stopLookups context.CancelFunc
	// suspect asks for an early lookup.
	suspect chan struct{}
}

// table is one Forward, ready for use. It is replaced, never edited.
type table struct {
	ports map[portKey]*rotation
	// literals and named are the Forward's hosts, and hosts is where both lead.
	literals []netip.Addr
	named    namedHosts
	hosts    *rotation
	guard    access.Guard

	proxyProtocol bool
}

type portKey struct {
	network Network
	port    uint16
}

// rotation is a set of backends that take turns. Port 0 stands for the flow's own.
type rotation struct {
	addresses []netip.AddrPort
	turn      atomic.Uint32
	// balancer, if set, chooses in place of the turn.
	balancer *Balancer
}

func (r *rotation) dial(ctx context.Context, relay *Relay, flow Flow) (net.Conn, error) {
	if r.balancer != nil {
		return r.balancer.Dial(ctx, relay, flow)
	}
	first := int(r.turn.Add(1))
	return DialAny(ctx, len(r.addresses), func(ctx context.Context, i int) (net.Conn, error) {
		return relay.DialBackend(ctx, flow.Network, r.at(first+i, flow))
	})
}

func (r *rotation) at(i int, f Flow) netip.AddrPort {
	address := r.addresses[i%len(r.addresses)]
	if address.Port() == 0 {
		return netip.AddrPortFrom(address.Addr(), f.Destination.Port())
	}
	return address
}

// Forwarder returns a Forwarder, which calls identify only under a guard.
// changed, which may be nil, is called from another goroutine when Problem or
// Resolved has a new answer. It must not block.
func (e *Engine) Forwarder(exposure string, identify access.Identify, changed func()) *Forwarder {
	if changed == nil {
		changed = func() {}
	}
	f := &Forwarder{identify: identify, changed: changed, stopLookups: func() {}, suspect: make(chan struct{}, 1)}
	f.Relay = e.GuardedRelay(exposure, f.admitCaller)
	f.backends.Of = f.targetsOf
	f.table.Store(&table{hosts: &rotation{}})
	return f
}

// Update swaps in a new Forward, and ends the flows of callers whom it refuses.
// Other TCP connections stay as they are, and so do UDP flows whose backend is
// still listed. Its error is about a part that is left out: the rest is in force.
func (f *Forwarder) Update(spec *towlinev1.Forward) error {
	next, fault := newTable(spec)
	cleared, err := f.parseCleared(spec.Cleared)
	f.mu.Lock()
	defer f.mu.Unlock()
	if current := f.table.Load().named; slices.Equal(next.named.names, current.names) {
		next.named = current
	} else {
		f.restartLookups(next.named.names)
		if f.spec == nil && len(next.named.names) > 0 {
			// After a restart, these are all that is known of the earlier answers.
			next.named.inUse = cleared
		}
	}
	next.named.cleared = cleared
	f.publish(next)
	if f.spec == nil || !reflect.DeepEqual(spec.Guard, f.spec.Guard) {
		f.SetGuarded(spec.Restricts())
	}
	f.spec = spec.DeepCopy()
	return cmp.Or(fault, err)
}

func (f *Forwarder) parseCleared(texts []string) (addrs []netip.Addr, fault error) {
	for _, text := range texts {
		if addr, err := netip.ParseAddr(text); err != nil {
			fault = cmp.Or(fault, fmt.Errorf("cleared address %q: %w", text, err))
		} else if f.engine.options.Permit(addr) {
			addrs = append(addrs, plain(addr))
		}
	}
	return sorted(addrs), fault
}

// Problem says why flows cannot be forwarded, or is nil.
func (f *Forwarder) Problem() *towlinev1.Problem { return f.table.Load().named.problem() }

// Resolved gives the addresses of the names among the hosts, for the operator
// to clear, along with earlier ones that are still in use. They must not be changed.
func (f *Forwarder) Resolved() []netip.Addr { return f.table.Load().named.resolved }

// Handles reports whether flows to a port have anywhere to go.
func (f *Forwarder) Handles(network Network, port uint16) bool {
	return len(f.table.Load().backends(network, port).addresses) > 0
}

// newTable always gives a table, and the first fault in it.
func newTable(spec *towlinev1.Forward) (t *table, fault error) {
	t = &table{ports: map[portKey]*rotation{}, proxyProtocol: spec.ProxyProtocol}
	t.guard, fault = access.Compile("", spec.Guard)
	for _, port := range spec.Ports {
		backends := &rotation{}
		for _, text := range port.Addresses {
			address, err := netip.ParseAddrPort(text)
			if err != nil {
				fault = cmp.Or(fault, fmt.Errorf("backend %q of port %d: %w", text, port.Port, err))
				continue
			}
			backends.addresses = append(backends.addresses, address)
		}
		if backend := port.Backend(); backend.NeedsEndpoints() {
			var err error
			backends.balancer, err = NewBalancer(backend, backends.addresses)
			fault = cmp.Or(fault, err)
		}
		t.ports[portKey{Network(strings.ToLower(string(port.Protocol))), uint16(port.Port)}] = backends
	}
	for _, host := range spec.Hosts {
		if addr, err := netip.ParseAddr(host); err == nil {
			t.literals = append(t.literals, addr)
		} else {
			t.named.names = append(t.named.names, host)
		}
	}
	return t, fault
}

// publish completes t and makes it the current table.
func (f *Forwarder) publish(t *table) {
	if t.named.settle(); len(t.named.inUse) == 0 && t.named.answers != nil {
		f.suspectNames()
	}
	t.hosts = &rotation{}
	for _, addr := range slices.Concat(t.literals, t.named.inUse) {
		t.hosts.addresses = append(t.hosts.addresses, netip.AddrPortFrom(addr, 0))
	}
	f.table.Store(t)
	if f.follow != nil {
		f.follow(t.plan(f.engine))
	}
	f.EndUDP(func(flow Flow, backend netip.AddrPort) bool {
		backends := t.backends(UDP, flow.Destination.Port())
		for i := range backends.addresses {
			if backends.at(i, flow) == backend {
				return false
			}
		}
		return !backends.balancer.UsesEndpoint(f.engine, backend)
	})
}

func (t *table) backends(network Network, port uint16) *rotation {
	if declared, ok := t.ports[portKey{network, port}]; ok {
		return declared
	}
	return t.hosts
}

// admitCaller takes the guard and the backends from one table, whatever Update does meanwhile.
func (f *Forwarder) admitCaller(flow Flow) (DialFunc, error) {
	t := f.table.Load()
	if t.guard.Restricts() && !t.guard.Admits(f.identify(flow.Source)) {
		return nil, ErrCallerRefused
	}
	return func(ctx context.Context, flow Flow) (net.Conn, error) { return f.dialBackend(ctx, t, flow) }, nil
}

func (f *Forwarder) dialBackend(ctx context.Context, t *table, flow Flow) (net.Conn, error) {
	conn, err := t.backends(flow.Network, flow.Destination.Port()).dial(ctx, f.Relay, flow)
	if err != nil {
		f.suspectNames()
		return nil, err
	}
	if t.proxyProtocol && flow.Network == TCP {
		if _, err := proxyHeader(flow).WriteTo(conn); err != nil {
			Reset(conn)
			return nil, fmt.Errorf("sending the PROXY header: %w", err)
		}
	}
	return conn, nil
}

func proxyHeader(flow Flow) *proxyproto.Header {
	return proxyproto.HeaderProxyFromAddrs(2, net.TCPAddrFromAddrPort(flow.Source), net.TCPAddrFromAddrPort(flow.Destination))
}
