package l4

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/towline-k8s/towline/internal/proxy/reach"
)

// Bypassed accounts for a flow that the kernel forwards in a Relay's place. It
// shows in metrics and the access log like any other, but takes up no limit.
// Its methods are not safe for concurrent use.
type Bypassed struct {
	relay  *Relay
	flow   Flow
	done   func(Result)
	closed func()
	forget func()
	// attempts has the backends that the flow may take, and connected stops the wait for its handshake.
	attempts  attempts
	connected func()
}

// Bypass starts the account of a flow. The caller must End it, once. abort is
// called, on any goroutine and perhaps again, when a guard refuses the flow's client.
func (r *Relay) Bypass(f Flow, abort func()) *Bypassed {
	r.engine.bypassedOf(f.Network).Add(1)
	a := &admission{flow: f, admit: r.admit, end: func(error) { abort() }}
	b := &Bypassed{relay: r, flow: f, done: r.engine.options.Observer(r.exposure, f), forget: r.admissions.add(a)}
	b.attempts = r.attempts(f, netip.AddrPort{})
	b.connected = b.attempts.doubtIfSlow()
	a.recheck() // A guard may have come since the kernel took the flow.
	return b
}

func (e *Engine) bypassedOf(network Network) *atomic.Int64 {
	if network == UDP {
		return &e.bypassedUDP
	}
	return &e.bypassedTCP
}

// Bytes gives the counters to which bypassed flows add as they run.
func (r *Relay) Bytes(network Network) *Bytes { return r.meter.Bytes(network) }

// Opened notes that the far side took this long to reach.
func (b *Bypassed) Opened(backend netip.AddrPort, took time.Duration) {
	b.connected()
	if b.flow.Network == TCP {
		b.relay.attempts(b.flow, backend).reached()
	}
	b.closed = b.relay.meter.Opened(b.flow, backend, took)
}

// Answered notes the first reply of a UDP flow's backend.
func (b *Bypassed) Answered(backend netip.AddrPort) { b.relay.attempts(b.flow, backend).reached() }

// End counts a flow that was never opened as refused.
func (b *Bypassed) End(result Result) {
	b.forget()
	b.connected()
	switch {
	case reach.Refused(result.Err):
		b.attempts.refused()
	case b.closed == nil:
		b.attempts.doubt()
	}
	if b.closed != nil {
		b.closed()
	} else {
		b.relay.meter.Refused(b.flow.Network)
		result.Backend = netip.AddrPort{}
	}
	b.relay.engine.bypassedOf(b.flow.Network).Add(-1)
	b.done(result)
}

// Plan is where a Forwarder sends flows, for a path that can do so in its place.
type Plan struct {
	// Ports are the declared ports. One without backends needs the Forwarder.
	Ports []PlannedPort
	// Hosts take all other flows, on their own port. Their ports are zero.
	Hosts []netip.AddrPort
	// Named says that the hosts come from DNS, which a failed dial has the Forwarder ask again.
	Named bool
	// ProxyProtocol says that every TCP connection needs the Forwarder.
	ProxyProtocol bool
}

// PlannedPort is one port of a Plan.
type PlannedPort struct {
	Network  Network
	Port     uint16
	Backends []netip.AddrPort
}

// Watch has follow called with each new Plan, in order: within Update, and
// from another goroutine when a name is looked up. Call it before the first Update.
func (f *Forwarder) Watch(follow func(Plan)) { f.follow = follow }

// plan leaves out the backends that Options.Permit forbids. Under a guard it is
// empty, since only the Forwarder can ask who a caller is.
func (t *table) plan(e *Engine) Plan {
	if t.guard.Restricts() {
		return Plan{}
	}
	permitted := func(backends *rotation) []netip.AddrPort {
		addresses := backends.addresses
		if backends.balancer != nil {
			addresses = backends.balancer.planned(e)
		}
		return slices.DeleteFunc(slices.Clone(addresses), func(a netip.AddrPort) bool {
			return !e.options.Permit(a.Addr()) || a.Addr() != plain(a.Addr())
		})
	}
	plan := Plan{Hosts: permitted(t.hosts), Named: len(t.named.names) > 0, ProxyProtocol: t.proxyProtocol}
	for key, backends := range t.ports {
		plan.Ports = append(plan.Ports, PlannedPort{key.network, key.port, permitted(backends)})
	}
	return plan
}
