package l4

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/pires/go-proxyproto"
	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

func port(protocol corev1.Protocol, number uint16, backends ...netip.AddrPort) towlinev1.ForwardPort {
	p := towlinev1.ForwardPort{Protocol: protocol, Port: int32(number)}
	for _, backend := range backends {
		p.Addresses = append(p.Addresses, backend.String())
	}
	return p
}

func port80(backends ...netip.AddrPort) *towlinev1.Forward {
	return &towlinev1.Forward{Ports: []towlinev1.ForwardPort{port(corev1.ProtocolTCP, 80, backends...)}}
}

func update(t *testing.T, f *Forwarder, spec *towlinev1.Forward) {
	t.Helper()
	if err := f.Update(spec); err != nil {
		t.Fatal(err)
	}
}

func forwarder(t *testing.T, o Options, spec *towlinev1.Forward) *Forwarder {
	f := loopbackEngine(o).Forwarder("test", nil)
	t.Cleanup(f.Close)
	update(t, f, spec)
	return f
}

func connect(t *testing.T, f *Forwarder, port uint16) (net.Conn, error) {
	serve, err := f.OpenTCP(caller, netip.AddrPortFrom(service.Addr(), port))
	if err != nil {
		return nil, err
	}
	client, accepted := kernelTCP(t)
	go serve(accepted)
	return client, nil
}

func TestBackendsTakeTurnsAndADeadOneIsPassedOver(t *testing.T) {
	dead := must(net.Listen("tcp", "127.0.0.3:0"))
	if err := dead.Close(); err != nil {
		t.Fatal(err)
	}
	f := forwarder(t, Options{}, port80(greeter(t, "127.0.0.1:0", "a"), greeter(t, "127.0.0.1:0", "b"), AddrPort(dead.Addr())))
	seen := map[string]int{}
	for range 6 {
		seen[readN(must(connect(t, f, 80)), 1)]++
	}
	if seen["a"] < 2 || seen["b"] < 2 {
		t.Errorf("connections went to %v", seen)
	}
}

func TestUpdateLeavesConnectionsOpenAndABadOneChangesNothing(t *testing.T) {
	f := forwarder(t, Options{}, port80(greeter(t, "127.0.0.1:0", "a")))
	old := must(connect(t, f, 80))
	readN(old, 1)
	update(t, f, port80(greeter(t, "127.0.0.1:0", "b")))
	if f.Update(&towlinev1.Forward{Ports: []towlinev1.ForwardPort{{Addresses: []string{"nonsense"}}}}) == nil {
		t.Error("a bad address was accepted")
	}
	if got := readN(must(connect(t, f, 80)), 1) + exchange(old, "x"); got != "bx" {
		t.Errorf("got %q", got)
	}
}

func TestHostsTakeOnlyUndeclaredPorts(t *testing.T) {
	backend := greeter(t, "127.0.0.1:0", "a")
	spec := port80()
	f := forwarder(t, Options{}, spec)
	if f.Handles(TCP, backend.Port()) {
		t.Error("an undeclared port is handled with no hosts")
	}
	spec.Hosts = []string{"127.0.0.1"}
	update(t, f, spec)
	if got := readN(must(connect(t, f, backend.Port())), 1); got != "a" {
		t.Errorf("got %q", got)
	}
	if _, err := connect(t, f, 80); !errors.Is(err, ErrNoBackend) {
		t.Errorf("a declared port with no address gives %v", err)
	}
}

func TestProxyHeaderNamesTheCaller(t *testing.T) {
	spec := port80(greeter(t, "127.0.0.1:0", ""))
	spec.ProxyProtocol = true
	echoed := must(connect(t, forwarder(t, Options{}, spec), 80))
	header := must(proxyproto.Read(bufio.NewReader(echoed)))
	if header.Version != 2 || AddrPort(header.SourceAddr) != caller || AddrPort(header.DestinationAddr) != service {
		t.Errorf("got %+v", header)
	}
}

type fakeResolver struct{ answer atomic.Value }

func (r *fakeResolver) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	addr, err := netip.ParseAddr(r.answer.Load().(string))
	return []netip.Addr{addr}, err
}

func TestNamesAreFollowed(t *testing.T) {
	first := greeter(t, "127.0.0.1:0", "a")
	greeter(t, netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), first.Port()).String(), "b")
	resolver := &fakeResolver{}
	resolver.answer.Store("")
	f := forwarder(t, Options{Resolver: resolver, Scale: 0.0001}, &towlinev1.Forward{Hosts: []string{"db.example"}})
	reaches := func(want string) bool {
		conn, err := connect(t, f, first.Port())
		return err == nil && readN(conn, 1) == want
	}
	eventually(t, "a failure", func() bool { return f.Problem().Reason == ReasonUnresolvable && f.Problem().Blocks() })
	resolver.answer.Store("127.0.0.1")
	eventually(t, "the first address", func() bool { return f.Problem() == nil && reaches("a") })
	resolver.answer.Store("127.0.0.2")
	eventually(t, "the second address", func() bool { return reaches("b") })
	resolver.answer.Store("")
	eventually(t, "a notice", func() bool { return f.Problem() != nil })
	if f.Problem().Blocks() || !reaches("b") {
		t.Errorf("the last address is not kept: %v", f.Problem())
	}
}

func TestGuard(t *testing.T) {
	permit := Guard(netip.MustParseAddr("10.1.0.5"), netip.MustParseAddr("fd00::5"))
	for want, addresses := range map[bool][]string{
		true: {"10.1.0.6", "192.0.2.1", "100.64.0.1", "fd00::6", "::ffff:10.1.0.6"},
		false: {
			"127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", "0.0.0.0", "0.1.2.3", "::", "169.254.1.1", "fe80::1%eth0",
			"224.0.0.1", "ff02::1", "255.255.255.255", "10.1.0.5", "::ffff:10.1.0.5", "fd00::5", "fd00::5%eth0",
			"168.63.129.16", "::ffff:168.63.129.16", "fd00:ec2::254", "100.100.100.200",
		},
	} {
		for _, address := range addresses {
			if permit(netip.MustParseAddr(address)) != want {
				t.Errorf("%s: want %v", address, want)
			}
		}
	}
}

func TestTheGuardIsOnByDefault(t *testing.T) {
	local := greeter(t, "127.0.0.1:0", "a")
	engine := NewEngine(Options{})
	f := engine.Forwarder("test", nil)
	update(t, f, port80(local))
	_, forwardErr := f.OpenTCP(caller, service)
	_, routeErr := engine.Router("test").OpenTCP(caller, local)
	if !errors.Is(forwardErr, ErrForbidden) || !errors.Is(routeErr, ErrForbidden) {
		t.Errorf("got %v and %v", forwardErr, routeErr)
	}
}
