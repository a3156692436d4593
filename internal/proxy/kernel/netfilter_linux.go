package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
)

const (
	// elementsPerMessage keeps a list of elements within netlink's 64 KiB for an attribute.
	elementsPerMessage = 400
	// socketBuffer has room for a transaction of some 40,000 elements.
	socketBuffer = 4 << 20
)

// netfilter edits the rules. After openNetfilter it touches only the elements
// of hashed sets, which the kernel adds and removes without a look at the rest.
type netfilter struct {
	tables []*table
	// conn is nil after a failure, which may have left answers unread.
	conn *nftables.Conn
}

// closeForwarding replaces each family's table with one that only drops what the Pod would forward.
func closeForwarding() (err error) {
	n := &netfilter{}
	defer n.disconnect()
	for _, f := range []family{family4, family6} {
		t := newTable(f)
		err = errors.Join(err, n.transact(func(conn *nftables.Conn) error {
			t.replace(conn)
			return t.fill(t.forwardChain(), nil)(conn)
		}))
	}
	return err
}

func openNetfilter(families []family, mtu int) (*netfilter, error) {
	n := &netfilter{}
	for _, f := range families {
		t := newTable(f)
		n.tables = append(n.tables, t)
		for _, step := range t.setup(mtu) {
			if err := n.transact(step); err != nil {
				return nil, err
			}
		}
		// Not every kernel is built with these, and all else works without.
		warn("set TCP time-outs, so the kernel's defaults apply", n.transact(t.setTimeouts))
	}
	return n, nil
}

func (n *netfilter) transact(edit func(*nftables.Conn) error) (err error) {
	if n.conn == nil {
		roomy := func(c *netlink.Conn) error {
			return errors.Join(c.SetWriteBuffer(socketBuffer), c.SetReadBuffer(socketBuffer))
		}
		// Closing a socket waits for the kernel to free what it removed, so one is kept.
		if n.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(roomy)); err != nil {
			return fmt.Errorf("opening nftables: %w", err)
		}
	}
	if err = edit(n.conn); err == nil {
		err = n.conn.Flush()
	}
	if err != nil {
		n.disconnect()
	}
	return err
}

func (n *netfilter) disconnect() {
	if n.conn != nil {
		_ = n.conn.CloseLasting()
		n.conn = nil
	}
}

// tableOf gives nil for a family that is not forwarded.
func (n *netfilter) tableOf(addr netip.Addr) *table {
	for _, t := range n.tables {
		if int(t.size)*8 == addr.BitLen() {
			return t
		}
	}
	return nil
}

func (n *netfilter) forwards(addr netip.Addr) bool { return n.tableOf(addr) != nil }

func (n *netfilter) apply(changes []change) error {
	if len(changes) == 0 {
		return nil
	}
	removed, added := elements{}, elements{}
	for _, c := range changes {
		t := n.tableOf(c.To.Addr())
		set := t.ports[c.From]
		if c.Protocol == 0 {
			set = t.hosts[c.From]
		}
		for slot := range c.old {
			removed[set] = append(removed[set], nftables.SetElement{Key: c.key(slot)})
		}
		for slot, backend := range c.now {
			added[set] = append(added[set], nftables.SetElement{Key: c.key(slot), Val: c.value(backend)})
		}
	}
	return n.transact(func(conn *nftables.Conn) error {
		return errors.Join(removed.send(conn.SetDeleteElements), added.send(conn.SetAddElements))
	})
}

type elements map[*nftables.Set][]nftables.SetElement

func (e elements) send(edit func(*nftables.Set, []nftables.SetElement) error) error {
	for set, list := range e {
		for chunk := range slices.Chunk(list, elementsPerMessage) {
			if err := edit(set, chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

// key lays out a Match as the rules load it: each part fills whole 4-byte registers.
func (m Match) key(slot int) []byte {
	key := m.To.Addr().AsSlice()
	if m.Protocol != 0 {
		key = slices.Concat(key, []byte{byte(m.Protocol), 0, 0, 0}, paddedPort(m.To.Port()))
	}
	return binary.NativeEndian.AppendUint32(key, uint32(slot))
}

func (m Match) value(backend netip.AddrPort) []byte {
	if m.Protocol == 0 {
		return backend.Addr().AsSlice()
	}
	return append(backend.Addr().AsSlice(), paddedPort(backend.Port())...)
}

func paddedPort(port uint16) []byte { return append(bigEndian(port), 0, 0) }

func (n *netfilter) setSources(own []netip.Addr) error {
	return n.refill(func(t *table) (*nftables.Set, []nftables.SetElement) {
		if i := slices.IndexFunc(own, func(addr netip.Addr) bool { return n.tableOf(addr) == t }); i >= 0 {
			return t.source, []nftables.SetElement{{Key: []byte{byte(t.Family)}, Val: own[i].AsSlice()}}
		}
		return t.source, nil
	})
}

func (n *netfilter) setRouting(on bool) error {
	return n.refill(func(t *table) (*nftables.Set, []nftables.SetElement) {
		if on {
			return t.routing, []nftables.SetElement{{Key: []byte{byte(t.Family)}}}
		}
		return t.routing, nil
	})
}

// refill replaces what one set of each table holds.
func (n *netfilter) refill(content func(*table) (*nftables.Set, []nftables.SetElement)) error {
	return n.transact(func(conn *nftables.Conn) error {
		added := elements{}
		for _, t := range n.tables {
			set, list := content(t)
			conn.FlushSet(set)
			added[set] = list
		}
		return added.send(conn.SetAddElements)
	})
}

func (n *netfilter) detour(to netip.AddrPort) error {
	return n.transact(func(conn *nftables.Conn) error {
		return conn.SetAddElements(n.tableOf(to.Addr()).detours, []nftables.SetElement{{Key: bigEndian(to.Port())}})
	})
}
