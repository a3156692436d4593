package tsinternal

import (
	"net/netip"

	"github.com/tailscale/wireguard-go/tun"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"tailscale.com/net/packet"
	"tailscale.com/types/ipproto"
)

// FixUDPChecksum writes a UDP checksum that comes to zero as all ones, as IPv6
// demands. WireGuard's TUN device, ours or a peer's, leaves the zero when it
// finishes an offloaded sum, and one datagram in 65,536 would be dropped.
func FixUDPChecksum(pkt *packet.Parsed) {
	if pkt.IPProto != ipproto.UDP || pkt.IPVersion != 6 {
		return
	}
	udp := header.UDP(pkt.Transport())
	if len(udp) < header.UDPMinimumSize || udp.Checksum() != 0 {
		return
	}
	pseudo := tun.PseudoHeaderChecksum(uint8(ipproto.UDP), pkt.Src.Addr().AsSlice(), pkt.Dst.Addr().AsSlice(), uint16(len(udp)))
	// A tunnel may send no checksum on purpose.
	if ^tun.Checksum(udp, pseudo) == 0 {
		udp.SetChecksum(0xffff)
	}
}

// RefusedDatagram gives the ends of the UDP datagram that an ICMP error
// quotes, if its destination says that the port is unreachable. The parser has
// checked that the error's own header is whole.
func RefusedDatagram(pkt *packet.Parsed) (source, destination netip.AddrPort, ok bool) {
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

// TCPReset makes a TCP RST packet.
func TCPReset(from, to netip.AddrPort, seq uint32) []byte {
	return tcpPacket(from, to, header.TCPFields{SeqNum: seq, Flags: header.TCPFlagRst})
}

// tcpRefusal answers a SYN as a closed port does.
func tcpRefusal(syn *packet.Parsed) []byte {
	next := header.TCP(syn.Transport()).SequenceNumber() + 1
	return tcpPacket(syn.Dst, syn.Src, header.TCPFields{AckNum: next, Flags: header.TCPFlagRst | header.TCPFlagAck})
}

func tcpPacket(from, to netip.AddrPort, fields header.TCPFields) []byte {
	fields.SrcPort, fields.DstPort, fields.DataOffset = from.Port(), to.Port(), header.TCPMinimumSize
	segment := make(header.TCP, header.TCPMinimumSize)
	segment.Encode(&fields)
	pseudo := header.PseudoHeaderChecksum(header.TCPProtocolNumber,
		tcpip.AddrFromSlice(from.Addr().AsSlice()), tcpip.AddrFromSlice(to.Addr().AsSlice()), header.TCPMinimumSize)
	segment.SetChecksum(^segment.CalculateChecksum(pseudo))
	if from.Addr().Is4() {
		return packet.Generate(packet.IP4Header{IPProto: ipproto.TCP, Src: from.Addr(), Dst: to.Addr()}, segment)
	}
	return packet.Generate(packet.IP6Header{IPProto: ipproto.TCP, Src: from.Addr(), Dst: to.Addr()}, segment)
}

// TCPDataLength is the length of a TCP segment's data. The parser's Payload panics if the
// TCP header claims to end after the IP packet does, among bytes that trail it.
func TCPDataLength(pkt *packet.Parsed) int {
	whole, segment := pkt.Buffer(), header.TCP(pkt.Transport())
	end := int(header.IPv4(whole).TotalLength())
	if pkt.IPVersion == 6 {
		end = header.IPv6MinimumSize + int(header.IPv6(whole).PayloadLength())
	}
	start := len(whole) - len(segment) + int(segment.DataOffset())
	return max(0, end-start)
}
