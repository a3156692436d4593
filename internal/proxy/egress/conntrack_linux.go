package egress

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// conntrackFresh is how long an answer about a UDP client is trusted. The
// kernel keeps a quiet flow for much longer, so the client cannot have turned
// to another port under the same translation in that time.
const conntrackFresh = 2 * time.Second

// netfilterHeader is the length of struct nfgenmsg.
const netfilterHeader = 4

// conntrack asks the kernel where redirected flows were going.
type conntrack struct{ *netlink.Conn }

func dialConntrack() (*conntrack, error) {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return nil, fmt.Errorf("opening connection tracking: %w", err)
	}
	tracker := &conntrack{conn}
	// Ask about a flow that cannot exist, to learn now whether asking works.
	nobody := netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	if _, err := tracker.original(catcher{protocol: unix.IPPROTO_UDP, local: nobody}, nobody); !errors.Is(err, unix.ENOENT) {
		return nil, errors.Join(err, conn.Close())
	}
	return tracker, nil
}

// original gives the destination of the flow from source that c caught.
func (t *conntrack) original(c catcher, source netip.AddrPort) (netip.AddrPort, error) {
	query, err := replyTuple(c, source)
	if err != nil {
		return netip.AddrPort{}, err
	}
	// The kernel marks its one answer as a part of several, and never sends
	// the last part. An acknowledgement ends the series instead.
	answers, err := t.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_CTNETLINK<<8 | nl.IPCTNL_MSG_CT_GET, Flags: netlink.Request | netlink.Acknowledge},
		Data:   append([]byte{c.family(), unix.NFNETLINK_V0, 0, 0}, query...),
	})
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("asking connection tracking: %w", err)
	}
	for _, answer := range answers {
		port := attribute(answer.Data[min(netfilterHeader, len(answer.Data)):], nl.CTA_TUPLE_ORIG, nl.CTA_TUPLE_PROTO, nl.CTA_PROTO_DST_PORT)
		if len(port) == 2 {
			return netip.AddrPortFrom(c.local.Addr(), binary.BigEndian.Uint16(port)), nil
		}
	}
	return netip.AddrPort{}, errors.New("connection tracking gave no port")
}

// cached is original for the one goroutine that reads c's datagrams.
func (t *conntrack) cached(c catcher) func(netip.AddrPort) (netip.AddrPort, bool) {
	known := map[netip.AddrPort]netip.AddrPort{}
	since := time.Now()
	return func(source netip.AddrPort) (netip.AddrPort, bool) {
		if time.Since(since) > conntrackFresh {
			clear(known)
			since = time.Now()
		}
		if destination, ok := known[source]; ok {
			return destination, true
		}
		destination, err := t.original(c, source)
		if err == nil {
			known[source] = destination
		}
		return destination, err == nil
	}
}

// replyTuple encodes the flow as its replies are addressed, which is all that
// the catcher's socket knows of it.
func replyTuple(c catcher, client netip.AddrPort) ([]byte, error) {
	from, to := uint16(nl.CTA_IP_V4_SRC), uint16(nl.CTA_IP_V4_DST)
	if c.local.Addr().Is6() {
		from, to = nl.CTA_IP_V6_SRC, nl.CTA_IP_V6_DST
	}
	message := netlink.NewAttributeEncoder()
	message.Nested(nl.CTA_TUPLE_REPLY, func(tuple *netlink.AttributeEncoder) error {
		tuple.Nested(nl.CTA_TUPLE_IP, func(ip *netlink.AttributeEncoder) error {
			ip.Bytes(from, c.local.Addr().AsSlice())
			ip.Bytes(to, client.Addr().AsSlice())
			return nil
		})
		tuple.Nested(nl.CTA_TUPLE_PROTO, func(proto *netlink.AttributeEncoder) error {
			proto.Uint8(nl.CTA_PROTO_NUM, c.protocol)
			proto.Bytes(nl.CTA_PROTO_SRC_PORT, portBytes(c.local.Port()))
			proto.Bytes(nl.CTA_PROTO_DST_PORT, portBytes(client.Port()))
			return nil
		})
		return nil
	})
	return message.Encode()
}

// attribute follows a path through nested attributes. It gives nil if there is none.
func attribute(data []byte, path ...uint16) []byte {
	if len(path) == 0 {
		return data
	}
	decoder, err := netlink.NewAttributeDecoder(data)
	for err == nil && decoder.Next() {
		if decoder.Type() == path[0] {
			return attribute(decoder.Bytes(), path[1:]...)
		}
	}
	return nil
}
