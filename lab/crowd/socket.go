package crowd

import (
	"encoding/hex"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/tailscale/wireguard-go/conn"
)

// socket is a conn.Bind that takes one packet at a time. The library's own costs megabytes of buffers.
type socket struct {
	addr netip.Addr
	udp  atomic.Pointer[net.UDPConn]
	// lastSeen has each caller's address by its key, as this fork of WireGuard follows none by itself.
	lastSeen sync.Map
}

// caller is where packets go. sender is where one has come from.
type (
	caller struct {
		conn.StdNetEndpoint
		key string
	}
	sender struct {
		conn.StdNetEndpoint
		to *socket
	}
)

// InitiationMessagePublicKey implements conn.InitiationAwareEndpoint.
func (s *sender) InitiationMessagePublicKey(key [32]byte) {
	s.to.lastSeen.Store(hex.EncodeToString(key[:]), s.AddrPort)
}

func (s *socket) Open(port uint16) ([]conn.ReceiveFunc, uint16, error) {
	udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(s.addr, port)))
	if err != nil {
		return nil, 0, err
	}
	s.udp.Store(udp)
	receive := func(packets [][]byte, sizes []int, senders []conn.Endpoint) (int, error) {
		n, from, err := udp.ReadFromUDPAddrPort(packets[0])
		sizes[0], senders[0] = n, &sender{conn.StdNetEndpoint{AddrPort: from}, s}
		return 1, err
	}
	return []conn.ReceiveFunc{receive}, s.local().Port(), nil
}

func (s *socket) local() netip.AddrPort { return s.udp.Load().LocalAddr().(*net.UDPAddr).AddrPort() }

func (s *socket) Send(packets [][]byte, to conn.Endpoint, offset int) error {
	var addr netip.AddrPort
	switch to := to.(type) {
	case *sender:
		addr = to.AddrPort
	case *caller:
		seen, _ := s.lastSeen.Load(to.key)
		addr, _ = seen.(netip.AddrPort)
	}
	for _, packet := range packets {
		if _, err := s.udp.Load().WriteToUDPAddrPort(packet[offset:], addr); err != nil {
			return err
		}
	}
	return nil
}

// ParseEndpoint takes a caller's key in hex.
func (*socket) ParseEndpoint(key string) (conn.Endpoint, error) { return &caller{key: key}, nil }

func (s *socket) Close() error {
	if udp := s.udp.Load(); udp != nil {
		_ = udp.Close() // The library closes a Bind again before it opens it.
	}
	return nil
}

func (*socket) SetMark(uint32) error { return nil }
func (*socket) BatchSize() int       { return 1 }
