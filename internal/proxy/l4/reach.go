package l4

import (
	"context"
	"net"
	"net/netip"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/reach"
)

// Backends are the far sides of a Relay's flows, as Options.Reach is to know them.
type Backends struct {
	// Dial connects to one.
	Dial reach.Dialer
	// Of gives those that a flow may lead to. backend is invalid unless it is known.
	Of func(flow Flow, backend netip.AddrPort) []reach.Target
}

// SetBackends is for a Relay whose far sides are not on the ordinary network. Call it before the first flow.
func (r *Relay) SetBackends(b Backends) { r.backends = b }

// directBackends are dialled by address.
func (e *Engine) directBackends() Backends {
	return Backends{
		Dial: func(ctx context.Context, to reach.Target) (net.Conn, error) {
			return e.Dial(ctx, Network(to.Network), to.Address)
		},
		Of: func(flow Flow, backend netip.AddrPort) []reach.Target {
			return []reach.Target{{Network: string(flow.Network), Address: backend}}
		},
	}
}

// DialBackend connects to one of the Relay's Backends, and notes how that went.
func (r *Relay) DialBackend(ctx context.Context, network Network, to netip.AddrPort) (net.Conn, error) {
	return r.engine.options.Reach.Dial(ctx, r.exposure, reach.Target{Network: string(network), Address: to}, r.backends.Dial)
}

// targetsOf gives every address of a flow's port, unless the one that it took is known.
func (f *Forwarder) targetsOf(flow Flow, backend netip.AddrPort) (targets []reach.Target) {
	addresses := []netip.AddrPort{backend}
	if declared := f.table.Load().ports[portKey{flow.Network, flow.Destination.Port()}]; declared != nil && !backend.IsValid() {
		if addresses = declared.addresses; declared.balancer != nil {
			addresses = declared.balancer.planned(f.engine)
		}
	}
	for _, address := range addresses[:min(len(addresses), maxSuspects)] {
		targets = append(targets, reach.Target{Network: string(flow.Network), Address: address})
	}
	return targets
}

// maxSuspects bounds the addresses that one flow of the kernel's can have probed.
const maxSuspects = 8

// attempts are a flow's, at each backend that it may have taken.
type attempts []reach.Attempt

func (r *Relay) attempts(flow Flow, backend netip.AddrPort) (all attempts) {
	for _, target := range r.backends.Of(flow, backend) {
		all = append(all, r.engine.options.Reach.Begin(r.exposure, target, r.backends.Dial))
	}
	return all
}

func (all attempts) reached() {
	if len(all) == 1 {
		all[0].Reached()
	}
}

// refused blames a backend only if it is the one.
func (all attempts) refused() {
	if len(all) == 1 {
		all[0].Failed(wire.CauseRefused)
	} else {
		all.doubt()
	}
}

func (all attempts) doubt() {
	for _, at := range all {
		at.Doubt()
	}
}

func (all attempts) doubtIfSlow() (stop func()) {
	stops := make([]func() bool, len(all))
	for i, at := range all {
		stops[i] = at.DoubtIfSlow()
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}
