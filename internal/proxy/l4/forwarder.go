package l4

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pires/go-proxyproto"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Forwarder is a Relay that sends flows from the tailnet where a Forward says.
// It refuses every flow until the first Update.
type Forwarder struct {
	*Relay
	changed func()
	// follow may be nil.
	follow func(Plan)
	table  atomic.Pointer[table]

	mu          sync.Mutex // orders the writers of table
	stopLookups context.CancelFunc
	// suspect asks for an early lookup.
	suspect chan struct{}
}

// table is one Forward, ready for use. It is replaced, never edited.
type table struct {
	ports map[portKey]*rotation
	// names and literals are the Forward's hosts. resolved holds the last
	// good answer for each name.
	names    []string
	literals []netip.Addr
	resolved map[string][]netip.Addr
	hosts    *rotation
	problem  *towlinev1.Problem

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
}

func (r *rotation) at(i int, f Flow) netip.AddrPort {
	address := r.addresses[i%len(r.addresses)]
	if address.Port() == 0 {
		return netip.AddrPortFrom(address.Addr(), f.Destination.Port())
	}
	return address
}

// Forwarder returns a Forwarder. changed, which may be nil, is called from
// another goroutine when Problem has a new answer. It must not block.
func (e *Engine) Forwarder(exposure string, changed func()) *Forwarder {
	if changed == nil {
		changed = func() {}
	}
	f := &Forwarder{changed: changed, stopLookups: func() {}, suspect: make(chan struct{}, 1)}
	f.Relay = e.Relay(exposure, f.dialBackend)
	f.table.Store(&table{hosts: &rotation{}})
	return f
}

// Update swaps in a new Forward. Open TCP connections stay as they are, and so
// do UDP flows whose backend is still listed. On an error nothing changes.
func (f *Forwarder) Update(spec *towlinev1.Forward) error {
	next, err := newTable(spec)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	current := f.table.Load()
	next.resolved = current.resolved
	if slices.Equal(next.names, current.names) {
		next.problem = current.problem
	} else {
		next.problem = f.restartLookups(next.names)
	}
	f.publish(next)
	return nil
}

// Problem says why flows cannot be forwarded, or is nil.
func (f *Forwarder) Problem() *towlinev1.Problem { return f.table.Load().problem }

// Handles reports whether flows to a port have anywhere to go.
func (f *Forwarder) Handles(network Network, port uint16) bool {
	return len(f.table.Load().backends(network, port).addresses) > 0
}

func newTable(spec *towlinev1.Forward) (*table, error) {
	t := &table{ports: map[portKey]*rotation{}, proxyProtocol: spec.ProxyProtocol}
	for _, port := range spec.Ports {
		backends := &rotation{}
		for _, text := range port.Addresses {
			address, err := netip.ParseAddrPort(text)
			if err != nil {
				return nil, fmt.Errorf("backend %q of port %d: %w", text, port.Port, err)
			}
			backends.addresses = append(backends.addresses, address)
		}
		t.ports[portKey{Network(strings.ToLower(string(port.Protocol))), uint16(port.Port)}] = backends
	}
	for _, host := range spec.Hosts {
		if addr, err := netip.ParseAddr(host); err == nil {
			t.literals = append(t.literals, addr)
		} else {
			t.names = append(t.names, host)
		}
	}
	return t, nil
}

// publish completes t and makes it the current table.
func (f *Forwarder) publish(t *table) {
	hosts := slices.Clone(t.literals)
	for _, name := range t.names {
		hosts = append(hosts, t.resolved[name]...)
	}
	t.hosts = &rotation{}
	for _, addr := range hosts {
		t.hosts.addresses = append(t.hosts.addresses, netip.AddrPortFrom(addr, 0))
	}
	f.table.Store(t)
	if f.follow != nil {
		f.follow(t.plan(f.engine.options.Permit))
	}
	f.EndUDP(func(flow Flow, backend netip.AddrPort) bool {
		backends := t.backends(UDP, flow.Destination.Port())
		for i := range backends.addresses {
			if backends.at(i, flow) == backend {
				return false
			}
		}
		return true
	})
}

func (t *table) backends(network Network, port uint16) *rotation {
	if declared, ok := t.ports[portKey{network, port}]; ok {
		return declared
	}
	return t.hosts
}

func (f *Forwarder) dialBackend(ctx context.Context, flow Flow) (net.Conn, error) {
	t := f.table.Load()
	backends := t.backends(flow.Network, flow.Destination.Port())
	first := int(backends.turn.Add(1))
	conn, err := DialAny(ctx, len(backends.addresses), func(ctx context.Context, i int) (net.Conn, error) {
		return f.engine.Dial(ctx, flow.Network, backends.at(first+i, flow))
	})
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
