package l4

import (
	"context"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"go.uber.org/goleak"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/tcpip/link/loopback"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	librarytcp "gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/towline-k8s/towline/internal/proxy/tcp"
	"github.com/towline-k8s/towline/test/must"
)

const patience = 20 * time.Second

var (
	caller  = netip.MustParseAddrPort("100.64.0.1:4000")
	service = netip.MustParseAddrPort("100.64.0.2:80")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func closing[T io.Closer](t testing.TB, c T) T {
	t.Cleanup(func() { _ = c.Close() })
	if conn, ok := any(c).(net.Conn); ok {
		_ = conn.SetDeadline(time.Now().Add(patience))
	}
	return c
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// loopbackEngine lets flows reach the tests' own servers.
func loopbackEngine(o Options) *Engine {
	o.Permit = netip.Addr.IsLoopback
	return NewEngine(o)
}

func relayTo(t testing.TB, e *Engine, backend net.Conn) *Relay {
	r := e.Relay("test", func(context.Context, Flow) (net.Conn, error) { return backend, nil })
	t.Cleanup(r.Close)
	return r
}

// A pairFunc gives the two ends of one connection.
type pairFunc func(testing.TB) (near, far net.Conn)

func kernelTCP(t testing.TB) (near, far net.Conn) {
	ln := closing(t, must.Get(net.Listen("tcp", "127.0.0.1:0")))
	near = must.Get(net.Dial("tcp", ln.Addr().String()))
	return closing(t, near), closing(t, must.Get(ln.Accept()))
}

func stackAddress(port uint16) *tcpip.FullAddress {
	return &tcpip.FullAddress{NIC: 1, Addr: tcpip.AddrFrom4([4]byte{127, 0, 0, 1}), Port: port}
}

func newStack(t testing.TB) *stack.Stack {
	s := stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{librarytcp.NewProtocol, udp.NewProtocol},
	})
	t.Cleanup(s.Destroy)
	address := tcpip.ProtocolAddress{Protocol: ipv4.ProtocolNumber, AddressWithPrefix: stackAddress(0).Addr.WithPrefix()}
	if s.CreateNIC(1, loopback.New()) != nil || s.AddProtocolAddress(1, address, stack.AddressProperties{}) != nil {
		t.Fatal("cannot set up the stack")
	}
	s.AddRoute(tcpip.Route{Destination: address.AddressWithPrefix.Subnet(), NIC: 1})
	return s
}

// stackTCP is a connection of the tailnet's TCP, which talks to itself.
func stackTCP(t testing.TB) (near, far net.Conn) {
	const packetSize = 1280
	accepted := make(chan net.Conn)
	s := tcp.NewStack(tcp.Options{
		Accept:     func(_, _ netip.AddrPort) func(net.Conn) { return func(conn net.Conn) { accepted <- conn } },
		Listens:    func(_, _ netip.AddrPort) bool { return true },
		PacketSize: func(netip.Addr) int { return packetSize },
		Relayed:    func(netip.Addr) bool { return false },
		Budget:     tcp.NewBudget(64 << 20), FirstPort: 32768, KeepaliveIdle: time.Hour, KeepaliveInterval: time.Hour,
	})
	t.Cleanup(s.Close)
	go func() {
		buffers, sizes := [][]byte{make([]byte, packetSize)}, make([]int, 1)
		for {
			if _, err := s.Output(buffers, sizes, 0); err != nil {
				return
			}
			s.Input(buffers[0][:sizes[0]])
		}
	}()
	near = must.Get(s.Dial(t.Context(), caller.Addr(), service))
	return closing(t, near), closing(t, <-accepted)
}

// libraryTCP is a connection of gVisor's TCP, which serves when the speed-ups are off.
func libraryTCP(t testing.TB) (near, far net.Conn) {
	s := newStack(t)
	ln := closing(t, must.Get(gonet.ListenTCP(s, *stackAddress(80), ipv4.ProtocolNumber)))
	near = must.Get(gonet.DialTCP(s, *stackAddress(80), ipv4.ProtocolNumber))
	return closing(t, near), closing(t, must.Get(ln.Accept()))
}

func stackUDP(t testing.TB) (near, far net.Conn) {
	s := newStack(t)
	near = must.Get(gonet.DialUDP(s, stackAddress(1), stackAddress(2), ipv4.ProtocolNumber))
	far = must.Get(gonet.DialUDP(s, stackAddress(2), stackAddress(1), ipv4.ProtocolNumber))
	return closing(t, near), closing(t, far)
}

// greeter answers each TCP connection with its greeting, and then echoes.
func greeter(t *testing.T, address, greeting string) netip.AddrPort {
	ln := closing(t, must.Get(net.Listen("tcp", address)))
	go func() {
		for {
			conn, err := ln.Accept()
			if err != nil {
				return
			}
			go func() {
				_, _ = io.WriteString(conn, greeting)
				_, _ = io.Copy(conn, conn)
				_ = conn.Close()
			}()
		}
	}()
	return AddrPort(ln.Addr())
}

// udpEcho answers each datagram with a prefix and the datagram.
func udpEcho(t *testing.T, prefix string) netip.AddrPort {
	conn := must.Get(net.ListenPacket("udp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		buf := make([]byte, 1<<16)
		for {
			n, from, err := conn.ReadFrom(buf)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(append([]byte(prefix), buf[:n]...), from)
		}
	}()
	return AddrPort(conn.LocalAddr())
}

func exchange(conn net.Conn, message string) string {
	must.Get(io.WriteString(conn, message))
	buf := make([]byte, 1<<16)
	return string(buf[:must.Get(conn.Read(buf))])
}

func readN(conn net.Conn, n int) string {
	buf := make([]byte, n)
	must.Get(io.ReadFull(conn, buf))
	return string(buf)
}
