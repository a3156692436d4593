package model

import (
	"maps"
	"net/netip"
	"slices"

	"tailscale.com/tailcfg"
)

// PreferHost sends a client to one host for every Service that this host serves, whether or not it
// is the primary. The hosted service's regional routing has that effect. It lets a test reach each
// replica of a group.
func (t *Tailnet) PreferHost(clientID, hostID string) error {
	return t.updateNode(clientID, func(client *node) (err error) {
		client.preferredHost, err = t.nodeByID(hostID)
		return err
	})
}

// serves reports whether n may be sent a Service's clients.
func (t *Tailnet) serves(n *node, s *service) bool {
	offer := n.offers[s.spec.Name]
	return offer != nil && offer.Active && s.coveredBy(offer) && t.approval(s, n) != NotApproved
}

// peersFor describes every node to the clients that prefer a host, or with nil to all others.
func (t *Tailnet) peersFor(preferred *node) map[*node]*tailcfg.Node {
	served := map[*node][]netip.Prefix{}
	for _, name := range slices.Sorted(maps.Keys(t.services)) {
		s := t.services[name]
		host := s.primary
		if preferred != nil && preferred.connected() && t.serves(preferred, s) {
			host = preferred
		}
		served[host] = append(served[host], s.addrs.prefixes()...)
	}
	peers := make(map[*node]*tailcfg.Node, len(t.nodes))
	for _, n := range t.nodes {
		peers[n] = t.peer(n, served[n])
		if old := t.view.peers[preferred][n]; old.Equal(peers[n]) {
			peers[n] = old
		}
	}
	return peers
}
