package kernel

import (
	"encoding/binary"
	"net/netip"
	"time"

	"tailscale.com/net/packet"
	"tailscale.com/types/ipproto"

	"github.com/towline-k8s/towline/internal/proxy/conntrack"
)

// MaxFlows is the most flows that the kernel path holds, those that have just
// ended included. Further ones from the tailnet are served in user space, and
// those from the cluster are dropped.
const MaxFlows = 1 << 17

// flowKey is a flow as the tailnet sees it. A ping's identifier stands for both ports.
type flowKey struct {
	remote, local netip.AddrPort
	protocol      ipproto.Proto
}

// read reports false for a packet that belongs to no flow of its own.
func (k *flowKey) read(pkt *packet.Parsed, from Side) bool {
	if k.protocol = pkt.IPProto; from == Tailnet {
		k.remote, k.local = pkt.Src, pkt.Dst
	} else {
		k.remote, k.local = pkt.Dst, pkt.Src
	}
	var port uint16
	switch pkt.IPProto {
	case ipproto.TCP, ipproto.UDP, ipproto.SCTP:
		return true
	case ipproto.Unknown, ipproto.Fragment, ipproto.TSMP:
		return false
	case ipproto.ICMPv4, ipproto.ICMPv6:
		if !pkt.IsEchoRequest() && !pkt.IsEchoResponse() {
			return false
		}
		const identifierOffset = 4
		port = binary.BigEndian.Uint16(pkt.Transport()[identifierOffset:])
	}
	// For other protocols, the parser leaves the ports of an earlier packet.
	k.remote, k.local = netip.AddrPortFrom(k.remote.Addr(), port), netip.AddrPortFrom(k.local.Addr(), port)
	return true
}

// tuple is the direction from the tailnet.
func (k *flowKey) tuple() conntrack.Tuple {
	return conntrack.Tuple{Protocol: uint8(k.protocol), Source: k.remote, Destination: k.local}
}

// flowTable holds the flows that the kernel carries.
type flowTable struct {
	all map[flowKey]*flow
	// recent saves the look-up for all but the first packet of a batch.
	recent *flow
	// clock advances with each sweep, which spares packets a look at the time.
	clock time.Duration
}

func (t *flowTable) find(key *flowKey) *flow {
	if t.recent != nil && t.recent.key == *key {
		return t.recent
	}
	f := t.all[*key]
	if f != nil {
		t.recent = f
	}
	return f
}

func (t *flowTable) delete(f *flow) {
	if t.all[f.key] == f {
		delete(t.all, f.key)
		t.recent = nil
	}
}

func (t *flowTable) full() bool { return len(t.all) >= MaxFlows }

// fragmentTable sends the later fragments of a datagram, which have no ports,
// the way of the first. It remembers those that went to the kernel, until
// another datagram takes their slot.
type fragmentTable [1024]datagram

type datagram struct {
	source, destination netip.Addr
	id                  uint32
}

func (t *fragmentTable) note(first *packet.Parsed, taken bool) {
	id, fragmented := fragmentID(first)
	if !fragmented {
		return
	}
	if d, slot := t.slot(first, id); taken {
		*slot = d
	} else if *slot == d {
		*slot = datagram{}
	}
}

func (t *fragmentTable) follows(later *packet.Parsed) bool {
	id, fragmented := fragmentID(later)
	d, slot := t.slot(later, id)
	return fragmented && *slot == d
}

func (t *fragmentTable) slot(pkt *packet.Parsed, id uint32) (datagram, *datagram) {
	return datagram{pkt.Src.Addr(), pkt.Dst.Addr(), id}, &t[id%uint32(len(t))]
}

func fragmentID(pkt *packet.Parsed) (id uint32, fragmented bool) {
	const (
		ipv4ID, ipv4Flags, ipv4MoreAndOffset = 4, 6, 0x3fff
		ipv6Next, ipv6Fragment, ipv6ID       = 6, 44, 44
	)
	switch b := pkt.Buffer(); {
	case pkt.IPVersion == 4 && binary.BigEndian.Uint16(b[ipv4Flags:])&ipv4MoreAndOffset != 0:
		return uint32(binary.BigEndian.Uint16(b[ipv4ID:])), true
	case pkt.IPVersion == 6 && b[ipv6Next] == ipv6Fragment && len(b) >= ipv6ID+4:
		return binary.BigEndian.Uint32(b[ipv6ID:]), true
	}
	return 0, false
}
