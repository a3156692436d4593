package kernel

import (
	"net/netip"

	"gvisor.dev/gvisor/pkg/tcpip/header"
	"tailscale.com/net/packet"
	"tailscale.com/types/ipproto"
)

// noteRefusal ends the UDP flow whose backend says, in an ICMP error, that
// nothing listens. A client that keeps sending would otherwise stay with that
// backend for ever. It needs mu.
func (p *Path) noteRefusal(pkt *packet.Parsed, from Side) {
	source, destination, ok := refusedDatagram(pkt)
	if !ok {
		return
	}
	key := flowKey{remote: source, local: destination, protocol: ipproto.UDP}
	if from == Tailnet {
		key.remote, key.local = destination, source
	}
	f := p.flows.find(&key)
	if f == nil || f.dialled.From == from {
		return
	}
	p.remove(f, errRefused)
	// The kernel still needs an egress flow to pass the error on, and claim checks it at the next datagram.
	if f.dialled.From == Tailnet {
		p.forgetLater(key.tuple())
	}
}

// refusedDatagram gives the ends of the UDP datagram that an ICMP error
// quotes, if its destination says that the port is unreachable. The parser has
// checked that the error's own header is whole.
func refusedDatagram(pkt *packet.Parsed) (source, destination netip.AddrPort, ok bool) {
	const icmpHeader = 8
	message := pkt.Transport()
	var ip header.Network
	var udp header.UDP
	switch quote := message[icmpHeader:]; {
	case pkt.IPProto == ipproto.ICMPv4 && len(quote) >= header.IPv4MinimumSize:
		icmp, four := header.ICMPv4(message), header.IPv4(quote)
		ip, udp = four, quote[min(len(quote), int(four.HeaderLength())):]
		ok = icmp.Type() == header.ICMPv4DstUnreachable && icmp.Code() == header.ICMPv4PortUnreachable
	case pkt.IPProto == ipproto.ICMPv6 && len(quote) >= header.IPv6MinimumSize:
		icmp := header.ICMPv6(message)
		ip, udp = header.IPv6(quote), quote[header.IPv6MinimumSize:]
		ok = icmp.Type() == header.ICMPv6DstUnreachable && icmp.Code() == header.ICMPv6PortUnreachable
	}
	if !ok || ip.TransportProtocol() != header.UDPProtocolNumber || len(udp) < header.UDPMinimumSize {
		return source, destination, false
	}
	from, to := ip.SourceAddress(), ip.DestinationAddress()
	fromAddr, _ := netip.AddrFromSlice(from.AsSlice())
	toAddr, _ := netip.AddrFromSlice(to.AsSlice())
	return netip.AddrPortFrom(fromAddr, udp.SourcePort()), netip.AddrPortFrom(toAddr, udp.DestinationPort()), toAddr == pkt.Src.Addr()
}
