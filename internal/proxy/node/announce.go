package node

import (
	"context"
	"time"

	"tailscale.com/types/netmap"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

// announceTimeout ends the wait on a control plane that never tells the device its own home relay.
const announceTimeout = 5 * time.Second

// announcement tracks whether peers have been told where a new device is. A peer that knows the device
// but not its home relay has nowhere to send a WireGuard handshake, and tries again only after five seconds.
// The device picks that relay from its first network map, and Headscale passes it on a second or two later.
// It tells the device itself in the same batch as the peers.
type announcement struct {
	// guessed says that the device named a relay before it could choose. Its first map has that guess, but comes in no batch.
	guessed  bool
	first    *netmap.NetworkMap
	deadline time.Time

	done bool
	// home is the relay that was announced, or zero.
	home int
}

// made stays true once it is. chosen is the relay that the device has found nearest, or zero.
// The first call starts the timeout, at whose end it calls wake.
func (a *announcement) made(nm *netmap.NetworkMap, chosen int, now time.Time, wake func()) bool {
	if a.done {
		return true
	}
	if a.first == nil {
		a.first, a.deadline = nm, now.Add(announceTimeout)
		time.AfterFunc(announceTimeout, wake)
	}
	home := nm.SelfNode.HomeDERP()
	batched := nm != a.first || nm.SelfNode.Endpoints().Len() > 0
	if a.guessed && (!batched || chosen != 0 && chosen != home) {
		home = 0
	}
	if home != 0 || !now.Before(a.deadline) {
		*a = announcement{done: true, home: home}
	}
	return a.done
}

// announced reports whether peers can reach the device, as far as the control plane lets it know.
func (s *instance) announced(nm *netmap.NetworkMap, now time.Time) bool {
	return !s.node.settings().BatchedMaps || s.announcement.made(nm, s.server.NearestRelay(), now, s.node.poke)
}

// guessRelay names the home relay of other proxies in a new device's first
// requests. If that is its own too, peers know it as soon as the device is up.
func (s *instance) guessRelay() {
	relay := s.node.settings().LikelyRelay
	if relay == 0 {
		return
	}
	if err := s.server.GuessRelay(relay); err != nil {
		s.logf("the home relay is not guessed: %v", err)
		return
	}
	s.announcement.guessed = true
}

// announce sends the home relay of a device that has just reached it. The library's own
// update waits behind an earlier one, which Headscale holds for half a second.
func (s *instance) announce(ctx context.Context) {
	if !s.node.settings().BatchedMaps {
		return
	}
	if err := s.server.SendUpdate(ctx); err != nil {
		s.logf("the home relay is left to the next update: %v", err)
	}
}

func (n *Node) settings() wire.Settings {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.config.Settings
}
