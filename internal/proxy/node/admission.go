package node

import (
	"net/netip"

	"tailscale.com/types/ipproto"
)

// Passes reports whether the packet filter that the tailnet's policy has given the device lets a new flow in.
func (n *Node) Passes(src netip.Addr, dst netip.AddrPort, protocol ipproto.Proto) bool {
	s := n.instance.Load()
	if s == nil || !src.IsValid() || !dst.IsValid() || src.Is4() != dst.Addr().Is4() {
		return false
	}
	filter := s.server.Filter()
	return filter != nil && !filter.Check(src, dst.Addr(), dst.Port(), protocol).IsDrop()
}

// PeerAddresses gives the first address of each peer.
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
