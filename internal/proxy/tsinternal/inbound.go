package tsinternal

import (
	"log/slog"
	"net"
	"net/netip"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"tailscale.com/net/packet"
	"tailscale.com/net/tsaddr"
	"tailscale.com/net/tstun"
	"tailscale.com/types/ipproto"
	"tailscale.com/types/nettype"
	"tailscale.com/wgengine/filter"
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
func (s *Server) intercept(wrapper *tstun.Wrapper) {
	stack := s.stack
	if err := stack.SetTransportProtocolOption(tcp.ProtocolNumber, new(tcpip.TCPTimeWaitTimeoutOption(timeWait))); err != nil {
		slog.Error("cannot shorten TIME_WAIT", "error", err.String())
	}
	handler := s.config.Handler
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

	toStack := wrapper.PostFilterPacketInboundFromWireGuard
	// The stack would answer for routed hosts by running the ping program.
	wrapper.PostFilterPacketInboundFromWireGuard = func(p *packet.Parsed, w *tstun.Wrapper, g *gro.GRO) (filter.Response, *gro.GRO) {
		if p.IsEchoRequest() && isRouted(p.Dst.Addr()) {
			s.relayPing(p, w)
			return filter.DropSilently, g
		}
		// The stack ignores a Tailscale Service's other ports, and their callers would wait until they time out.
		if p.IPProto == ipproto.TCP && p.IsTCPSyn() && handler.Shut(p.Dst) {
			_ = w.InjectOutbound(tcpRefusal(p)) // If it is lost, the caller asks again.
			return filter.DropSilently, g
		}
		// The library's GRO must not span a batch. Its Flush delivers one packet of each hash bucket, and the
		// others wait in a pool that the process shares, and go to whichever device's stack is served next.
		response, held := toStack(forReassembly(p), w, nil)
		if held != nil {
			held.Flush()
		}
		return response, g
	}
}

func isRouted(addr netip.Addr) bool {
	return !tsaddr.IsTailscaleIP(addr) || tsaddr.TailscaleViaRange().Contains(addr)
}

// relayPing answers an echo request if the routed host answers one of ours.
func (s *Server) relayPing(request *packet.Parsed, tun *tstun.Wrapper) {
	select {
	case s.pings <- struct{}{}:
	default:
		return
	}
	dst, reply := request.Dst.Addr(), echoReply(request)
	go func() {
		defer func() { <-s.pings }()
		if !s.config.Handler.Ping(dst) {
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
