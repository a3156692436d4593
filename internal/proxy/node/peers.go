package node

import (
	"net/netip"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// maxNamedPeers bounds wire.Peers.Relayed.
const maxNamedPeers = 3

// Peers counts the device's peers by the Path to them. It sends nothing.
func (n *Node) Peers() (peers wire.Peers) {
	s := n.instance.Load()
	if s == nil {
		return peers
	}
	nm, pathTo := s.server.NetMapWithPeers(), n.Paths()
	if nm == nil {
		return peers
	}
	peers.Known = len(nm.Peers)
	for _, peer := range nm.Peers {
		if peer.Addresses().Len() == 0 {
			continue
		}
		switch pathTo(peer.Addresses().At(0).Addr()) {
		case PathDirect:
			peers.Direct++
		case PathPeerRelay:
			peers.PeerRelay++
		case PathDERP:
			peers.DERP++
			if peers.DERP <= maxNamedPeers {
				peers.Relayed = append(peers.Relayed, names.CanonicalDNS(peer.Name()))
			}
		}
	}
	return peers
}

// PeerAddresses gives one address of each peer.
func (n *Node) PeerAddresses() (addrs []netip.Addr) {
	s := n.instance.Load()
	if s == nil {
		return nil
	}
	if nm := s.server.NetMapWithPeers(); nm != nil {
		for _, peer := range nm.Peers {
			if peer.Addresses().Len() > 0 {
				addrs = append(addrs, peer.Addresses().At(0).Addr())
			}
		}
	}
	return addrs
}
