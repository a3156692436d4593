package node

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"tailscale.com/net/packet"
	"tailscale.com/net/tsaddr"
	"tailscale.com/net/tstun"
	"tailscale.com/tsd"
	"tailscale.com/types/nettype"
	"tailscale.com/wgengine/filter"
	"tailscale.com/wgengine/netstack"
	"tailscale.com/wgengine/netstack/gro"
)

// maxPings bounds the echo requests that wait for a routed host.
const maxPings = 64

// timeWait is how long the stack remembers a connection that it closed first.
// Until then it drops a SYN from the same port, as it reopens only for
// listeners and not for intercepted flows. With the default of a minute, a busy
// client's new connections time out once its ports wrap around.
const timeWait = time.Second

// intercept sends every inbound flow to the Handler. It never declines one,
// because the stack's own forwarder would then dial the Pod's loopback.
func (s *session) intercept(sys *tsd.System) bool {
	stack, ok := sys.Netstack.Get().(*netstack.Impl)
	if !ok {
		return false
	}
	s.stack = stack
	if err := stack.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPTimeWaitTimeoutOption(timeWait))); err != nil {
		slog.Error("cannot shorten TIME_WAIT", "error", err.String())
	}
	handler := s.node.opts.Handler
	stack.GetTCPHandlerForFlow = func(src, dst netip.AddrPort) (func(net.Conn), bool) {
		return handler.TCP(src, dst), true
	}
	stack.GetUDPHandlerForFlow = func(src, dst netip.AddrPort) (func(nettype.ConnPacketConn), bool) {
		serve := handler.UDP(src, dst)
		if serve == nil {
			return nil, true
		}
		return func(conn nettype.ConnPacketConn) { serve(conn) }, true
	}

	deliver, err := entranceOf(stack)
	if err != nil {
		s.unhooked = err
		return false
	}
	tun := sys.Tun.Get()
	toStack := (&coalescer{toStack: tun.PostFilterPacketInboundFromWireGuard, deliver: deliver}).inbound
	// The stack would answer for routed hosts by running the ping program.
	tun.PostFilterPacketInboundFromWireGuard = func(p *packet.Parsed, w *tstun.Wrapper, g *gro.GRO) (filter.Response, *gro.GRO) {
		if p.IsEchoRequest() && isRouted(p.Dst.Addr()) {
			s.relayPing(p, w)
			return filter.DropSilently, g
		}
		return toStack(forReassembly(p), w, g)
	}
	if out, ok := s.server.Tun.(*outlet); ok {
		s.unhooked = out.connect(stack, tun)
	} else {
		s.unhooked = s.divert(tun)
	}
	return s.unhooked == nil
}

func isRouted(addr netip.Addr) bool {
	return !tsaddr.IsTailscaleIP(addr) || tsaddr.TailscaleViaRange().Contains(addr)
}

// relayPing answers an echo request if the routed host answers one of ours.
func (s *session) relayPing(request *packet.Parsed, tun *tstun.Wrapper) {
	select {
	case s.pings <- struct{}{}:
	default:
		return
	}
	dst, reply := request.Dst.Addr(), echoReply(request)
	go func() {
		defer func() { <-s.pings }()
		if !s.node.opts.Handler.Ping(dst) {
			return
		}
		if err := tun.InjectOutbound(reply); err != nil {
			slog.Debug("cannot send an echo reply", "error", err)
		}
	}()
}

func echoReply(request *packet.Parsed) []byte {
	// The parser's Payload panics if the IP packet claims to end within the ICMP header.
	const typeCodeAndChecksum = 4
	echoed := request.Transport()[typeCodeAndChecksum:]
	if request.IPVersion == 4 {
		header := request.ICMP4Header()
		header.ToResponse()
		return packet.Generate(&header, echoed)
	}
	header := request.ICMP6Header()
	header.ToResponse()
	return packet.Generate(&header, echoed)
}

// ListenPacket receives UDP for one port of a granted Tailscale Service, which
// never reaches the Handler. The socket dies when Status.Session changes.
func (n *Node) ListenPacket(addr netip.AddrPort) (net.PacketConn, error) {
	s := n.session.Load()
	if s == nil {
		return nil, ErrNotRunning
	}
	network := "udp6"
	if addr.Addr().Is4() {
		network = "udp4"
	}
	conn, err := s.stack.ListenPacket(network, addr.String())
	if err != nil {
		return nil, fmt.Errorf("listening on UDP %s: %w", addr, err)
	}
	return conn, nil
}
