package kernel

import (
	"github.com/tailscale/wireguard-go/tun"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"tailscale.com/net/packet"
	"tailscale.com/types/ipproto"
)

// mendChecksum writes a UDP checksum that comes to zero as all ones, as IPv6
// demands. WireGuard's TUN device, ours or a peer's, leaves the zero when it
// finishes an offloaded sum, and one datagram in 65,536 would be dropped.
func mendChecksum(pkt *packet.Parsed) {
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
