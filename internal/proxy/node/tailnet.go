package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"

	"tailscale.com/client/tailscale/apitype"
	"tailscale.com/net/tsaddr"
	"tailscale.com/tailcfg"
	"tailscale.com/types/views"

	"github.com/towline-k8s/towline/internal/contract/names"
)

var (
	// ErrNotRunning is returned while the device is not on the tailnet.
	ErrNotRunning = errors.New("the device is not connected to the tailnet")
	// ErrNoRoute is returned for an address that no peer has or routes.
	ErrNoRoute = errors.New("the tailnet has no route to the address")
	// ErrUnknownCaller is returned for an address that is no peer's own.
	ErrUnknownCaller = errors.New("the caller is not a known tailnet device")
)

// Routed reports whether a peer has or routes the address.
func (n *Node) Routed(addr netip.Addr) bool {
	_, routed := n.RouteTo(addr)
	return routed
}

// RouteTo is Routed, and also gives the exit node if nothing else leads to the address.
func (n *Node) RouteTo(addr netip.Addr) (exit tailcfg.StableNodeID, routed bool) {
	if s := n.instance.Load(); s != nil {
		return s.routeTo(addr)
	}
	return "", false
}

func (s *instance) routeTo(addr netip.Addr) (exit tailcfg.StableNodeID, routed bool) {
	peer, ok := s.server.PeerForIP(addr)
	if ok && tsaddr.IsExitRoute(peer.Route) {
		return peer.Node.StableID(), OnInternet(addr)
	}
	return "", ok && !peer.IsSelf
}

// OnInternet reports whether an exit node would forward to the address.
func OnInternet(addr netip.Addr) bool {
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !tsaddr.CGNATRange().Contains(addr)
}

// UseExitNode has a peer carry what goes to the internet, or none for the empty ID. OnTailnet follows.
func (n *Node) UseExitNode(id tailcfg.StableNodeID) {
	if *n.exitNode.Swap(&id) != id {
		n.poke()
	}
}

// ExitNodeInUse gives the one that UseExitNode has put into effect.
func (n *Node) ExitNodeInUse() tailcfg.StableNodeID {
	if s := n.instance.Load(); s != nil {
		return s.server.Prefs().ExitNodeID()
	}
	return ""
}

// DNS gives the tailnet's MagicDNS suffix and its settings for DNS, which must not be changed.
func (n *Node) DNS() (suffix string, config tailcfg.DNSConfig) {
	if s := n.instance.Load(); s != nil {
		if nm := s.server.NetMapNoPeers(); nm != nil {
			return names.CanonicalDNS(nm.MagicDNSSuffix()), nm.DNS
		}
	}
	return "", tailcfg.DNSConfig{}
}

// Dial connects over "tcp" or "udp" through the tailnet, and never through the ordinary network.
func (n *Node) Dial(ctx context.Context, network string, dst netip.AddrPort) (net.Conn, error) {
	s := n.instance.Load()
	if s == nil {
		return nil, ErrNotRunning
	}
	if _, routed := s.routeTo(dst.Addr()); !routed {
		return nil, fmt.Errorf("dialling %s: %w", dst, ErrNoRoute)
	}
	return s.server.Dial(ctx, network, dst)
}

// ListenPacket receives UDP for one port of an approved Tailscale Service, which
// never reaches the Handler. The socket dies when Status.Instance changes.
func (n *Node) ListenPacket(addr netip.AddrPort) (net.PacketConn, error) {
	s := n.instance.Load()
	if s == nil {
		return nil, ErrNotRunning
	}
	conn, err := s.server.ListenPacket(addr)
	if err != nil {
		return nil, fmt.Errorf("listening on UDP %s: %w", addr, err)
	}
	return conn, nil
}

// WhoIs identifies a caller. Its grants are those towards the device itself
// and, unless service is empty, towards that Tailscale Service.
func (n *Node) WhoIs(src netip.AddrPort, service tailcfg.ServiceName) (*apitype.WhoIsResponse, error) {
	s := n.instance.Load()
	if s == nil {
		return nil, ErrNotRunning
	}
	peer, user, ok := s.server.WhoIs("tcp", src)
	if !ok {
		return nil, ErrUnknownCaller
	}
	who := &apitype.WhoIsResponse{Node: peer.AsStruct(), UserProfile: &user}
	who.CapMap = s.server.PeerCaps(src.Addr())
	if service != "" {
		who.CapMap = MergeGrants(who.CapMap, s.serviceGrants(src.Addr(), service))
	}
	return who, nil
}

// Grants gives a caller's grants towards an address that the device routes.
func (n *Node) Grants(src, dst netip.Addr) tailcfg.PeerCapMap {
	if s := n.instance.Load(); s != nil {
		return s.server.PeerCapsForIP(src, dst)
	}
	return nil
}

// SetDNS publishes the TXT record of an ACME challenge.
func (n *Node) SetDNS(ctx context.Context, name, value string) error {
	s := n.instance.Load()
	if s == nil {
		return ErrNotRunning
	}
	return s.server.SetDNS(ctx, name, value)
}

// ServeMetrics writes Tailscale's client metrics in Prometheus's text format.
func (n *Node) ServeMetrics(w http.ResponseWriter, r *http.Request) {
	if s := n.instance.Load(); s != nil {
		s.server.ServeMetrics(w, r)
	}
}

// addrsOf gives a node's addresses, which the network map lists as prefixes.
func addrsOf(prefixes views.Slice[netip.Prefix]) (addrs []netip.Addr) {
	for _, prefix := range prefixes.All() {
		addrs = append(addrs, prefix.Addr())
	}
	return addrs
}
