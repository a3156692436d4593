package node

import (
	"context"
	"time"

	"tailscale.com/tailcfg"
)

// announceTimeout ends the wait on a control plane that never tells the device its own home relay.
const announceTimeout = 5 * time.Second

// announcement tracks whether peers have been told where a new device is. A peer that knows the device
// but not its home relay has nowhere to send a WireGuard handshake, and tries again only after five seconds.
// The device picks that relay from its first network map, and Headscale passes it on a second or two later.
// It tells the device itself in the same batch as the peers.
type announcement struct {
	deadline time.Time
	done     bool
}

// made stays true once it is. The first call starts the timeout, at whose end it calls wake.
func (a *announcement) made(self tailcfg.NodeView, now time.Time, wake func()) bool {
	a.done = a.done || self.HomeDERP() != 0 || !a.deadline.IsZero() && !now.Before(a.deadline)
	if !a.done && a.deadline.IsZero() {
		a.deadline = now.Add(announceTimeout)
		time.AfterFunc(announceTimeout, wake)
	}
	return a.done
}

// announced reports whether peers can reach the device, as far as the control plane lets it know.
func (s *instance) announced(self tailcfg.NodeView, now time.Time) bool {
	return !s.node.batchedMaps() || s.announcement.made(self, now, s.node.poke)
}

// announce sends the home relay of a device that has just reached it. The library's own
// update waits behind an earlier one, which Headscale holds for half a second.
func (s *instance) announce(ctx context.Context) {
	if !s.node.batchedMaps() {
		return
	}
	if err := s.server.SendUpdate(ctx); err != nil {
		s.logf("the home relay is left to the next update: %v", err)
	}
}

func (n *Node) batchedMaps() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.config.Settings.BatchedMaps
}
