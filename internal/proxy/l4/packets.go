package l4

import (
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
)

// ServePackets relays the flows of all clients of conn until the caller closes
// it. conn must be bound to one address, not a wildcard: replies then come
// from the address that the client sent to.
func (r *Relay) ServePackets(conn net.PacketConn) {
	local := AddrPort(conn.LocalAddr())
	r.ServeRedirected(conn, func(netip.AddrPort) (netip.AddrPort, bool) { return local, true })
}

// ServeRedirected is ServePackets for datagrams that a NAT rule sent to conn.
// original is asked where each was going. A datagram without one is dropped.
func (r *Relay) ServeRedirected(conn net.PacketConn, original func(source netip.AddrPort) (netip.AddrPort, bool)) {
	ServeDatagrams(conn, Datagrams{
		Sort: func(source netip.AddrPort, datagram []byte) (Flow, []byte, bool) {
			destination, ok := original(source)
			return Flow{Network: UDP, Source: source, Destination: destination}, datagram, ok
		},
		Start:    func(Flow) (*Relay, AdmitFunc, []byte) { return r, r.admit, nil },
		Disabled: r.engine.options.Disabled,
	})
}

// Datagrams says what to do with those that arrive at one socket.
type Datagrams struct {
	// Sort gives a datagram's flow and payload, or false to drop it.
	Sort func(source netip.AddrPort, datagram []byte) (flow Flow, payload []byte, ok bool)
	// Start gives a new flow's Relay, or nil to drop the datagram, and what goes before each of its replies.
	Start    func(Flow) (relay *Relay, admit AdmitFunc, header []byte)
	Disabled tsinternal.Disabled
}

// ServeDatagrams relays the flows of all clients of conn until the caller closes it.
func ServeDatagrams(conn net.PacketConn, how Datagrams) {
	clients := &clientTable{how: how, conn: conn, flows: map[Flow]*udpFlow{}}
	defer clients.endAll()
	in, sender := newPacketReader(conn, how.Disabled)
	defer in.release()
	for {
		buf, n, err := in.read()
		if err != nil {
			recycle(buf)
			return
		}
		if flow, payload, ok := how.Sort(sender(), buf[:n]); ok {
			if f := clients.flow(flow); f != nil {
				f.send(payload)
			}
		}
		recycle(buf)
	}
}

// clientTable holds the flows that share one listening socket.
type clientTable struct {
	how  Datagrams
	conn net.PacketConn

	mu    sync.Mutex
	flows map[Flow]*udpFlow
}

// flow finds or starts a flow, and gives nil if it is refused. Only the
// socket's reader calls it.
func (t *clientTable) flow(key Flow) *udpFlow {
	t.mu.Lock()
	f := t.flows[key]
	t.mu.Unlock()
	if f != nil {
		return f
	}
	relay, admit, header := t.how.Start(key)
	if relay == nil {
		return nil
	}
	client := net.UDPAddrFromAddrPort(key.Source)
	reply := func(p []byte) (int, error) {
		if len(header) > 0 {
			p = slices.Concat(header, p)
		}
		n, err := t.conn.WriteTo(p, client)
		return max(n-len(header), 0), err
	}
	ended := false // a flow can end before it is in the table
	f, err := relay.openUDP(key, admit, reply, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		ended = true
		delete(t.flows, key)
	})
	if err != nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !ended {
		t.flows[key] = f
	}
	return f
}

func (t *clientTable) endAll() {
	t.mu.Lock()
	flows := t.flows
	t.flows = nil
	t.mu.Unlock()
	for _, f := range flows {
		f.end(ErrClosed)
	}
}
