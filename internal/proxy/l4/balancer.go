package l4

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/pick"
)

// endpointTries bounds the endpoints that a flow tries before the cluster IP.
const endpointTries = 2

// Balancer chooses the Pod for each flow to a Service's port, where the cluster IP would choose wrongly.
type Balancer struct {
	// addresses are the cluster IP, with endpoints behind it, or else the Pods themselves.
	addresses, endpoints []netip.AddrPort
	affinity, nodeLocal  bool
	turn                 atomic.Uint32
}

// NewBalancer takes a backend and its parsed addresses. After an error it uses only the addresses.
func NewBalancer(backend towlinev1.Backend, addresses []netip.AddrPort) (*Balancer, error) {
	b := &Balancer{addresses: addresses, affinity: backend.Affinity, nodeLocal: backend.NodeLocal}
	if len(addresses) != 1 {
		return b, nil // Endpoints count only behind a cluster IP, so a backend without addresses is closed.
	}
	for _, text := range backend.Endpoints {
		endpoint, err := netip.ParseAddrPort(text)
		if err != nil {
			b.endpoints = nil
			return b, fmt.Errorf("endpoint %q: %w", text, err)
		}
		b.endpoints = append(b.endpoints, endpoint)
	}
	return b, nil
}

// currentEndpoints gives none while they may be stale, as the address of a Pod that has ended may pass to any other.
func (b *Balancer) currentEndpoints(e *Engine) []netip.AddrPort {
	if current := e.options.EndpointsCurrent; len(b.endpoints) > 0 && current != nil && !current() {
		return nil
	}
	return b.endpoints
}

// UsesEndpoint reports whether an address behind the cluster IP may take flows now. b may be nil.
func (b *Balancer) UsesEndpoint(e *Engine, address netip.AddrPort) bool {
	return b != nil && slices.Contains(b.currentEndpoints(e), address)
}

// Dial connects to the caller's Pod or the next in turn or, failing that, to another.
func (b *Balancer) Dial(ctx context.Context, r *Relay, flow Flow) (net.Conn, error) {
	order := b.ordered(b.currentEndpoints(r.engine), flow)
	if !b.nodeLocal || len(order) == 0 {
		order = append(order[:min(len(order), endpointTries)], b.ordered(b.addresses, flow)...)
	}
	return DialAny(ctx, len(order), func(ctx context.Context, i int) (net.Conn, error) {
		return r.DialBackend(ctx, flow.Network, order[i])
	})
}

// ordered gives a copy of addresses, in the order in which a flow tries them.
func (b *Balancer) ordered(addresses []netip.AddrPort, flow Flow) []netip.AddrPort {
	if b.affinity || len(addresses) == 0 {
		return pick.ByCaller(addresses, flow.Source.Addr())
	}
	first := b.turn.Add(1) % uint32(len(addresses))
	return slices.Concat(addresses[first:], addresses[:first])
}

// planned gives the endpoints over which the kernel may spread flows. Its rules do not choose by caller.
func (b *Balancer) planned(e *Engine) []netip.AddrPort {
	if b.affinity {
		return nil
	}
	return b.currentEndpoints(e)
}
