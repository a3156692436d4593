package model

import (
	"net/netip"
	"slices"
	"time"
)

// settle derives what follows from the state and the time: which ephemeral
// devices are gone and who is primary. It then sets the timer for the next
// moment at which that can change.
func (t *Tailnet) settle(now time.Time) {
	next := deadline{now: now}
	t.nodes = slices.DeleteFunc(t.nodes, func(n *node) bool {
		return n.ephemeral && !n.connected() && !next.pending(n.lastSeen.Add(t.config.EphemeralTimeout))
	})

	hosts := map[*service][]*node{}
	routers := map[netip.Prefix][]*node{}
	for _, n := range t.nodes {
		if !n.authorized || (!n.expiryDisabled && !next.pending(n.expires)) {
			continue
		}
		for name := range n.offers {
			if s := t.services[name]; s != nil && t.serves(n, s) {
				hosts[s] = append(hosts[s], n)
			}
		}
		for _, p := range n.enabledRoutes() {
			if !isExitRoute(p) {
				routers[p] = append(routers[p], n)
			}
		}
	}

	for name, s := range t.services {
		s.primary = t.elect(name, s.primary, hosts[s], &next)
	}
	primaries := make(map[netip.Prefix]*node, len(routers))
	for p, candidates := range routers {
		primaries[p] = t.elect("", t.routePrimary[p], candidates, &next)
	}
	t.routePrimary = primaries
	t.wakeAt(next.earliest)
}

// elect picks a primary. The current one stays while it is a candidate and has
// not been away for the failover delay. Then the oldest connected one takes over.
func (t *Tailnet) elect(scope Scope, current *node, candidates []*node, next *deadline) *node {
	if !slices.Contains(candidates, current) {
		current = nil
	}
	if current != nil {
		delay := t.modes.failoverDelay.get(scope, current.tags)
		if current.connected() || next.pending(current.lastSeen.Add(delay)) {
			return current
		}
	}
	if i := slices.IndexFunc(candidates, (*node).connected); i >= 0 {
		return candidates[i]
	}
	return current
}

// ResumeAfterOutage restarts the failover delay of every disconnected primary.
// Otherwise the first device to reconnect would take every address.
func (t *Tailnet) ResumeAfterOutage() {
	t.change(func() {
		now := time.Now()
		for _, s := range t.services {
			if s.primary != nil {
				s.primary.lastSeen = now
			}
		}
		for _, n := range t.routePrimary {
			if n != nil {
				n.lastSeen = now
			}
		}
	})
}

func (t *Tailnet) wakeAt(when time.Time) {
	if t.timer != nil {
		t.timer.Stop()
	}
	if !when.IsZero() && !t.closed {
		t.timer = time.AfterFunc(time.Until(when), func() { t.change(func() {}) })
	}
}

// deadline finds the earliest of some future times.
type deadline struct{ now, earliest time.Time }

// pending reports whether when is still to come, and if so takes note of it.
func (d *deadline) pending(when time.Time) bool {
	if !when.After(d.now) {
		return false
	}
	if d.earliest.IsZero() || when.Before(d.earliest) {
		d.earliest = when
	}
	return true
}

func isExitRoute(p netip.Prefix) bool { return p.Bits() == 0 }
