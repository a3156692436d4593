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
