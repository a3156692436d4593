package kernel

import (
	"net/netip"
	"testing"

	"tailscale.com/net/packet"
)

func TestAFullTableTakesNoNewFlowAndKeepsItsOwn(t *testing.T) {
	p, finish := paperPath(t, nil)
	defer finish()
	e := bothEnds[0]
	served := netip.AddrPortFrom(e.self, 80)
	peer := func(i int) netip.AddrPort {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{100, 65, byte(i >> 16), byte(i >> 8)}), 1024+uint16(byte(i)))
	}
	carried := func(steer func(*packet.Parsed) bool, from, to netip.AddrPort) bool {
		var pkt packet.Parsed
		pkt.Decode(udpPacket(from, to))
		return steer(&pkt)
	}
	const most = 131072
	for i := range most {
		if !carried(p.FromTailnet, peer(i), served) {
			t.Fatalf("flow %d was not taken", i)
		}
	}
	egress := func() bool {
		return carried(p.ToTailnet, netip.AddrPortFrom(e.self, 81), netip.AddrPortFrom(e.peer, 53))
	}
	if carried(p.FromTailnet, peer(most), served) || egress() {
		t.Error("a flow beyond the limit was taken")
	}
	if !carried(p.FromTailnet, peer(0), served) || !carried(p.ToTailnet, served, peer(0)) {
		t.Error("an open flow was given up")
	}
	p.sweep(tcpIdle + sweepPeriod)
	if !carried(p.FromTailnet, peer(most), served) || !egress() {
		t.Error("ended flows left no room")
	}
}
