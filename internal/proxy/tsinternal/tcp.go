package tsinternal

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"time"

	"tailscale.com/envknob"
	"tailscale.com/net/packet"
	"tailscale.com/net/tsaddr"
	"tailscale.com/net/tstun"
	"tailscale.com/types/views"
	"tailscale.com/wgengine/filter"
	"tailscale.com/wgengine/netstack/gro"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/pathmtu"
	"github.com/towline-k8s/towline/internal/proxy/tcp"
)

const (
	// A vanished client would hold its backend connection for two hours with the usual idle time. The interval is Linux's.
	keepaliveIdle, keepaliveInterval = 5 * time.Minute, 75 * time.Second
	// firstPort is the lowest source port, unless the kernel path needs those below wire.FirstStackPort.
	firstPort = 16000
)

// newTCP gives our own TCP, which takes the place of the library's for all flows of the Handler and of Dial.
func (s *Server) newTCP() *tcp.Stack {
	options := tcp.Options{
		Accept:            s.accept,
		Listens:           s.listens,
		PacketSize:        s.PacketSize,
		Relayed:           func(peer netip.Addr) bool { return s.mtus.Relayed(peer) },
		Budget:            s.config.Budget,
		FirstPort:         firstPort,
		KeepaliveIdle:     durationKnob("TS_NETSTACK_KEEPALIVE_IDLE", keepaliveIdle),
		KeepaliveInterval: durationKnob("TS_NETSTACK_KEEPALIVE_INTERVAL", keepaliveInterval),
	}
	if s.config.Kernel != nil {
		options.FirstPort = wire.FirstStackPort
	}
	return tcp.NewStack(options)
}

// durationKnob reads a setting of the library's TCP, which holds for ours too.
func durationKnob(name string, fallback time.Duration) time.Duration {
	set, _ := time.ParseDuration(envknob.String(name)) // The library refuses a bad one when the process starts.
	return cmp.Or(max(set, 0), fallback)
}

// hookTCP gives our TCP the first look at each packet that the ACL has allowed. The library resets the segments that are nobody's.
func (s *Server) hookTCP(wrapper *tstun.Wrapper) {
	toLibrary := wrapper.PostFilterPacketInboundFromWireGuard
	wrapper.PostFilterPacketInboundFromWireGuard = func(p *packet.Parsed, w *tstun.Wrapper, g *gro.GRO) (filter.Response, *gro.GRO) {
		if s.tcp.Input(p.Buffer()) {
			return filter.DropSilently, g
		}
		return toLibrary(p, w, g)
	}
	if s.config.Kernel == nil && s.enable(GSO, nil) {
		// The library sees a TUN device, and would turn a host's packets back into its stack. There is no host.
		takeEverything(s.stack)
		wrapper.PreFilterPacketOutboundToWireGuardNetstackIntercept = nil
		return
	}
	go injectEach(s.tcp, wrapper)
}

// injectEach sends a stack's packets the library's way, until the stack is closed.
func injectEach(stack *tcp.Stack, wrapper *tstun.Wrapper) {
	buffers, sizes := [][]byte{make([]byte, pathmtu.Full)}, make([]int, 1)
	for {
		if _, err := stack.Output(buffers, sizes, 0); err != nil {
			return
		}
		_ = wrapper.InjectOutbound(append([]byte(nil), buffers[0][:sizes[0]]...)) // It fails only for an oversized packet.
	}
}

// listens takes the connections that the library's TCP would. It leaves those to a port that a
// Tailscale Service does not have here, which the library drops, so that the caller tries again.
func (s *Server) listens(src, dst netip.AddrPort) bool {
	switch addr := dst.Addr(); {
	case !passesTUN(src.Addr()):
		return false
	case tsaddr.TailscaleViaRange().Contains(addr):
		return s.local.ShouldHandleViaIP(addr) && s.local.ShouldForwardToVia(addr)
	default:
		return isRouted(addr) || s.owns(addr) || s.local.ShouldInterceptVIPServiceTCPPort(dst) || s.advertises(addr)
	}
}

// passesTUN is false for a peer's address to which the library takes no packet from a TUN device.
func passesTUN(peer netip.Addr) bool { return !peer.IsLinkLocalUnicast() }

func (s *Server) addresses() views.Slice[netip.Prefix] {
	if nm := s.local.NetMapNoPeers(); nm != nil {
		return nm.GetAddresses()
	}
	return views.Slice[netip.Prefix]{}
}

func (s *Server) owns(addr netip.Addr) bool {
	return views.SliceContains(s.addresses(), netip.PrefixFrom(addr, addr.BitLen()))
}

// advertises finds a route within the tailnet's own range, which some clusters use too.
func (s *Server) advertises(addr netip.Addr) bool {
	nm := s.local.NetMapNoPeers()
	if nm == nil || !nm.SelfNode.Valid() || !nm.SelfNode.Hostinfo().Valid() {
		return false
	}
	return nm.SelfNode.Hostinfo().RoutableIPs().ContainsFunc(func(route netip.Prefix) bool { return route.Contains(addr) })
}

// accept gives the backend its own ports, on one of which Funnel arrives, and the Handler all others.
func (s *Server) accept(src, dst netip.AddrPort) func(net.Conn) {
	if s.owns(dst.Addr()) {
		if serve, _ := s.local.TCPHandlerForDst(src, dst); serve != nil {
			return func(conn net.Conn) { _ = serve(conn) }
		}
	}
	return s.config.Handler.TCP(src, dst)
}

func (s *Server) dialTCP(ctx context.Context, dst netip.AddrPort) (net.Conn, error) {
	if s.tcp == nil || !passesTUN(dst.Addr()) {
		return s.local.Dialer().NetstackDialTCP(ctx, dst)
	}
	var from netip.Addr
	for _, own := range s.addresses().All() {
		if own.Addr().BitLen() == dst.Addr().BitLen() {
			from = own.Addr()
		}
	}
	conn, err := s.tcp.Dial(ctx, from, dst)
	if err != nil {
		return nil, err
	}
	return conn, nil
}
