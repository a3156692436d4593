package pathmtu

import (
	"time"

	"tailscale.com/tailcfg"
)

const (
	// routePings is the small pings that a peer has to answer over UDP. The wait for the first is firstWait, and then doubles.
	routePings = 6
	firstWait  = 50 * time.Millisecond
	// fullPings is the full-size pings that must all be lost for a path to count as narrow.
	fullPings = 4
)

// Pong is the answer to a ping.
type Pong struct {
	Route   Route
	Latency time.Duration
}

// probe gives the route to a peer and its MTU, unless the peer does not answer.
func (t *Table) probe(p *path, peer tailcfg.NodeView) (route Route, mtu int, answered bool) {
	pong, answered := t.findRoute(p, peer)
	if !pong.Route.Endpoint.IsValid() {
		// DERP carries any size, but the peer may yet be reached over the Pod's link.
		return Route{}, t.linkMTU, answered
	}
	mtu = unlimited
	if pong.Route.fit(t.routeMTU(pong.Route.Endpoint)) == Full && !t.carriesFull(peer, pong) {
		// An outage, or a change of route, loses pings of every size.
		if again, _ := t.findRoute(p, peer); again.Route != pong.Route {
			return Route{}, 0, false
		}
		mtu = baseMTU
	}
	// The pings may have drawn an ICMP error, after which the kernel sends them in fragments.
	return pong.Route, min(mtu, t.routeMTU(pong.Route.Endpoint)), true
}

// findRoute gives the first answer over UDP, or else reports whether there was one over DERP.
func (t *Table) findRoute(p *path, peer tailcfg.NodeView) (pong Pong, answered bool) {
	pongs := make(chan Pong, routePings)
	for i := 0; i < routePings && t.ctx.Err() == nil; i++ {
		t.tailnet.Ping(peer, 0, func(answer Pong) { pongs <- answer })
		if t.await(pongs, firstWait<<i, func(answer Pong) bool {
			pong, answered = answer, true
			direct := answer.Route.Endpoint.IsValid()
			p.relayed.Store(!direct)
			return direct
		}) {
			break
		}
	}
	return pong, answered
}

// carriesFull reports whether a ping as large as a full packet's datagram is answered on the route that a small one took.
func (t *Table) carriesFull(peer tailcfg.NodeView, small Pong) bool {
	pongs := make(chan Pong, fullPings)
	for i := 0; i < fullPings && t.ctx.Err() == nil; i++ {
		t.tailnet.Ping(peer, Full+wireGuardOverhead, func(p Pong) { pongs <- p })
		if t.await(pongs, small.Latency+firstWait, func(p Pong) bool { return p.Route == small.Route }) {
			return true
		}
	}
	return false
}

// await reports whether a wanted Pong came in time.
func (t *Table) await(pongs <-chan Pong, timeout time.Duration, wanted func(Pong) bool) bool {
	for expired := time.After(timeout); ; {
		select {
		case pong := <-pongs:
			if wanted(pong) {
				return true
			}
		case <-expired:
			return false
		case <-t.ctx.Done():
			return false
		}
	}
}
