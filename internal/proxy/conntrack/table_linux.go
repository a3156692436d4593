package conntrack

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// netfilterHeader is the length of struct nfgenmsg.
const netfilterHeader = 4

// Table is the flows of a network namespace. It is safe for concurrent use.
type Table struct{ conn *netlink.Conn }

// Open needs NET_ADMIN.
func Open() (*Table, error) {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return nil, fmt.Errorf("opening connection tracking: %w", err)
	}
	t := &Table{conn}
	// Ask about a flow that cannot exist, to learn now whether asking works.
	nobody := netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	if _, err := t.Find(Tuple{unix.IPPROTO_UDP, nobody, nobody}); !errors.Is(err, ErrNotFound) {
		return nil, errors.Join(err, conn.Close())
	}
	return t, nil
}

// Close leaves the flows as they are.
func (t *Table) Close() error { return t.conn.Close() }

// Find gives the flow of which tuple is either direction.
func (t *Table) Find(tuple Tuple) (Entry, error) {
	answers, err := t.ask(nl.IPCTNL_MSG_CT_GET, tuple)
	if err != nil {
		return Entry{}, err
	}
	for _, answer := range answers {
		data := answer.Data[min(netfilterHeader, len(answer.Data)):]
		entry := Entry{tuple.decode(attribute(data, nl.CTA_TUPLE_ORIG)), tuple.decode(attribute(data, nl.CTA_TUPLE_REPLY))}
		if entry.Original.Source.IsValid() {
			return entry, nil
		}
	}
	return Entry{}, errors.New("connection tracking gave no addresses")
}

// Delete forgets the flow of which tuple is either direction, if there is one.
// Its next packet is translated afresh.
func (t *Table) Delete(tuple Tuple) error {
	if _, err := t.ask(nl.IPCTNL_MSG_CT_DELETE, tuple); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

func (t *Table) ask(request netlink.HeaderType, tuple Tuple) ([]netlink.Message, error) {
	query, err := tuple.encode()
	if err != nil {
		return nil, fmt.Errorf("encoding a flow: %w", err)
	}
	family, _, _ := tuple.layout()
	// The kernel marks its one answer as a part of several, and never sends
	// the last part. An acknowledgement ends the series instead.
	answers, err := t.conn.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_CTNETLINK<<8 | request, Flags: netlink.Request | netlink.Acknowledge},
		Data:   append([]byte{family, unix.NFNETLINK_V0, 0, 0}, query...),
	})
	switch {
	case errors.Is(err, unix.ENOENT):
		return nil, ErrNotFound
	case err != nil:
		return nil, fmt.Errorf("asking connection tracking: %w", err)
	}
	return answers, nil
}

// layout gives the tuple's family, and the attributes that hold its addresses.
func (t Tuple) layout() (family uint8, source, destination uint16) {
	if t.Source.Addr().Is4() {
		return unix.NFPROTO_IPV4, nl.CTA_IP_V4_SRC, nl.CTA_IP_V4_DST
	}
	return unix.NFPROTO_IPV6, nl.CTA_IP_V6_SRC, nl.CTA_IP_V6_DST
}

// encode calls the tuple the original one. The kernel finds a reply by it too.
func (t Tuple) encode() ([]byte, error) {
	_, source, destination := t.layout()
	message := netlink.NewAttributeEncoder()
	message.ByteOrder = binary.BigEndian
	message.Nested(nl.CTA_TUPLE_ORIG, func(tuple *netlink.AttributeEncoder) error {
		tuple.Nested(nl.CTA_TUPLE_IP, func(ip *netlink.AttributeEncoder) error {
			ip.Bytes(source, t.Source.Addr().AsSlice())
			ip.Bytes(destination, t.Destination.Addr().AsSlice())
			return nil
		})
		tuple.Nested(nl.CTA_TUPLE_PROTO, func(proto *netlink.AttributeEncoder) error {
			proto.Uint8(nl.CTA_PROTO_NUM, t.Protocol)
			proto.Uint16(nl.CTA_PROTO_SRC_PORT, t.Source.Port())
			proto.Uint16(nl.CTA_PROTO_DST_PORT, t.Destination.Port())
			return nil
		})
		return nil
	})
	return message.Encode()
}

// decode reads another tuple of t's family and protocol.
func (t Tuple) decode(data []byte) Tuple {
	ips, ports := attribute(data, nl.CTA_TUPLE_IP), attribute(data, nl.CTA_TUPLE_PROTO)
	end := func(ipType, portType uint16) netip.AddrPort {
		addr, ok := netip.AddrFromSlice(attribute(ips, ipType))
		if port := attribute(ports, portType); ok && len(port) == 2 {
			return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(port))
		}
		return netip.AddrPort{}
	}
	_, source, destination := t.layout()
	return Tuple{t.Protocol, end(source, nl.CTA_PROTO_SRC_PORT), end(destination, nl.CTA_PROTO_DST_PORT)}
}

// attribute gives nil if there is none of the type.
func attribute(data []byte, kind uint16) []byte {
	decoder, err := netlink.NewAttributeDecoder(data)
	for err == nil && decoder.Next() {
		if decoder.Type() == kind {
			return decoder.Bytes()
		}
	}
	return nil
}
