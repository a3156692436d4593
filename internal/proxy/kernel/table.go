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

// flowKey is a flow as the tailnet sees it. It holds no pointer, so it is hashed in one piece.
type flowKey struct {
	remote, local         [16]byte
	remotePort, localPort uint16
	protocol              ipproto.Proto
	version               uint8
}

// keyOf reports false for a packet that belongs to no flow of its own.
func keyOf(pkt *packet.Parsed, from Side) (flowKey, bool) {
	source, destination := pkt.Src.Port(), pkt.Dst.Port()
	switch pkt.IPProto {
	case ipproto.TCP, ipproto.UDP, ipproto.SCTP:
	case ipproto.ICMPv4, ipproto.ICMPv6:
		if !pkt.IsEchoRequest() && !pkt.IsEchoResponse() {
			return flowKey{}, false
		}
		const identifierOffset = 4
		source = binary.BigEndian.Uint16(pkt.Transport()[identifierOffset:])
		destination = source
	case ipproto.Unknown, ipproto.Fragment, ipproto.TSMP:
		return flowKey{}, false
	default:
		// The parser leaves the ports of an earlier packet.
		source, destination = 0, 0
	}
	if from == Tailnet {
		return flowKey{pkt.Src.Addr().As16(), pkt.Dst.Addr().As16(), source, destination, pkt.IPProto, pkt.IPVersion}, true
	}
	return flowKey{pkt.Dst.Addr().As16(), pkt.Src.Addr().As16(), destination, source, pkt.IPProto, pkt.IPVersion}, true
}

// tuple is the direction from the tailnet.
func (k flowKey) tuple() conntrack.Tuple {
	remote, local := netip.AddrFrom16(k.remote), netip.AddrFrom16(k.local)
	if k.version == 4 {
		remote, local = remote.Unmap(), local.Unmap()
	}
	return conntrack.Tuple{Protocol: uint8(k.protocol), Source: netip.AddrPortFrom(remote, k.remotePort), Destination: netip.AddrPortFrom(local, k.localPort)}
}

// flowTable holds the flows that the kernel carries.
type flowTable struct {
	all map[flowKey]*flow
	// recent saves the look-up for all but the first packet of a batch.
	recent *flow
	// clock advances with each sweep, which spares packets a look at the time.
	clock time.Duration
}

func (t *flowTable) find(key flowKey) *flow {
	if t.recent != nil && t.recent.key == key {
		return t.recent
	}
	f := t.all[key]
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
	d, fragmented := datagramOf(first)
	if !fragmented {
		return
	}
	if slot := t.slot(d); taken {
		*slot = d
	} else if *slot == d {
		*slot = datagram{}
	}
}

func (t *fragmentTable) follows(later *packet.Parsed) bool {
	d, fragmented := datagramOf(later)
	return fragmented && *t.slot(d) == d
}

func (t *fragmentTable) slot(d datagram) *datagram { return &t[d.id%uint32(len(t))] }

// datagramOf reads the identification of a fragment.
func datagramOf(pkt *packet.Parsed) (d datagram, fragmented bool) {
	const (
		ipv4ID, ipv4Flags, ipv4MoreAndOffset = 4, 6, 0x3fff
		ipv6Next, ipv6Fragment, ipv6ID       = 6, 44, 44
	)
	switch b := pkt.Buffer(); {
	case pkt.IPVersion == 4 && binary.BigEndian.Uint16(b[ipv4Flags:])&ipv4MoreAndOffset != 0:
		return datagram{pkt.Src.Addr(), pkt.Dst.Addr(), uint32(binary.BigEndian.Uint16(b[ipv4ID:]))}, true
	case pkt.IPVersion == 6 && b[ipv6Next] == ipv6Fragment && len(b) >= ipv6ID+4:
		return datagram{pkt.Src.Addr(), pkt.Dst.Addr(), binary.BigEndian.Uint32(b[ipv6ID:])}, true
	}
	return datagram{}, false
}
