package wide

import (
	"net/netip"
	"slices"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

// matches follows what the entries of a spec find in the tailnet. It looks only at the peers that have changed.
type matches struct {
	to []towlinev1.EgressTarget
	// entries has, for each peer that satisfies any, their indexes in to. counts has how many satisfy each.
	entries map[string][]int
	counts  []int
	// named are the peers that a tag or name matches, sorted.
	named []string
}

func (m *matches) follow(tailnet Tailnet, to []towlinev1.EgressTarget) {
	if !slices.Equal(to, m.to) || m.entries == nil {
		m.reset(to)
		tailnet.ForgetChanges()
	}
	changed, all := tailnet.ChangedPeers()
	if all {
		m.reset(to)
	}
	slices.Sort(changed) // Then a whole tailnet is only appended.
	for _, name := range changed {
		peer, _ := tailnet.PeerNamed(name)
		m.update(name, peer)
	}
}

func (m *matches) reset(to []towlinev1.EgressTarget) {
	*m = matches{to: to, entries: map[string][]int{}, counts: make([]int, len(to))}
}

// update takes the zero Peer for one that is gone.
func (m *matches) update(name string, peer node.Peer) {
	for _, i := range m.entries[name] {
		m.counts[i]--
	}
	delete(m.entries, name)
	named := false
	for i, target := range m.to {
		byName := peer.Name != "" && target.MatchesPeer(peer.Name, peer.Tags)
		if cidr, err := netip.ParsePrefix(target.CIDR); byName || err == nil && slices.ContainsFunc(peer.Routes, cidr.Overlaps) {
			m.entries[name] = append(m.entries[name], i)
			m.counts[i]++
		}
		named = named || byName
	}
	switch at, listed := slices.BinarySearch(m.named, name); {
	case named && !listed:
		m.named = slices.Insert(m.named, at, name)
	case listed && !named:
		m.named = slices.Delete(m.named, at, at+1)
	}
}
