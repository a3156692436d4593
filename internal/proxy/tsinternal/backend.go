package tsinternal

import (
	"context"
	"net"
	"net/http"
	"net/netip"

	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/tailcfg"
	"tailscale.com/types/appctype"
	"tailscale.com/types/key"
	"tailscale.com/types/netmap"
	"tailscale.com/types/views"
	"tailscale.com/wgengine"
)

// Backend is the methods of the library's LocalBackend that other packages call as they are.
type Backend interface {
	State() ipn.State
	Prefs() ipn.PrefsView
	EditPrefs(*ipn.MaskedPrefs) (ipn.PrefsView, error)
	AdvertiseRoute(...netip.Prefix) error
	ReadRouteInfo() (*appctype.RouteInfo, error)
	SetServeConfig(config *ipn.ServeConfig, etag string) error
	SetDNS(ctx context.Context, name, value string) error
	WatchNotifications(ctx context.Context, mask ipn.NotifyWatchOpt, onAdded func(), seen func(*ipn.Notify) bool)

	NetMapNoPeers() *netmap.NetworkMap
	NetMapWithPeers() *netmap.NetworkMap
	PeerByID(tailcfg.NodeID) (tailcfg.NodeView, bool)
	PeerForIP(netip.Addr) (wgengine.PeerForIP, bool)
	WhoIs(protocol string, src netip.AddrPort) (tailcfg.NodeView, tailcfg.UserProfile, bool)
	PeerCaps(src netip.Addr) tailcfg.PeerCapMap
	PeerCapsForIP(src, dst netip.Addr) tailcfg.PeerCapMap
}

// Connected reports whether the control plane is streaming network maps to the device.
func (s *Server) Connected() bool { return s.local.HealthTracker().GetInPollNetMap() }

// Dial connects over "tcp" or "udp" from the user-space stack, and never through the ordinary network.
func (s *Server) Dial(ctx context.Context, network string, dst netip.AddrPort) (net.Conn, error) {
	switch network {
	case "tcp":
		return s.dialTCP(ctx, dst)
	case "udp":
		return s.local.Dialer().NetstackDialUDP(ctx, dst)
	default:
		return nil, net.UnknownNetworkError(network)
	}
}

// ListenPacket binds a UDP socket of the user-space stack.
func (s *Server) ListenPacket(addr netip.AddrPort) (net.PacketConn, error) {
	if addr.Addr().Is4() {
		return s.stack.ListenPacket("udp4", addr.String())
	}
	return s.stack.ListenPacket("udp6", addr.String())
}

// SetStaticEndpoints tells peers of fixed addresses at which WireGuard is reached.
func (s *Server) SetStaticEndpoints(endpoints []netip.AddrPort) {
	s.local.MagicConn().SetStaticEndpoints(views.SliceOf(endpoints))
}

// PeerPaths gives what WireGuard's socket knows of the path to each peer.
func (s *Server) PeerPaths() map[key.NodePublic]*ipnstate.PeerStatus {
	builder := &ipnstate.StatusBuilder{WantPeers: true}
	s.local.MagicConn().UpdateStatus(builder)
	return builder.Status().Peer
}

// ServeMetrics writes Tailscale's client metrics in Prometheus's text format.
func (s *Server) ServeMetrics(w http.ResponseWriter, r *http.Request) {
	s.local.UserMetricsRegistry().Handler(w, r)
}

// PinFilter remembers the packet filter in force, unless one is pinned already.
// It and RestoreFilter are for one goroutine.
func (s *Server) PinFilter() {
	if s.pinned == nil {
		s.pinned = s.Filter()
	}
}

// RestoreFilter puts the pinned filter, if there is one, back in place of the backend's.
func (s *Server) RestoreFilter() {
	if s.pinned != nil {
		s.tsnet.Sys().Tun.Get().SetFilter(s.pinned)
	}
}
