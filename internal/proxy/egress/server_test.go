package egress

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/test/must"
)

func TestEachPortLeadsToItsPortOnTheTarget(t *testing.T) {
	s, _ := newServer(t, Options{})
	serve(t, s, toTarget("group", "100.64.0.1", tcpPort(53, 10000), udpPort(53, 10001)))
	private := toTarget("private", peerB6.String(), tcpPort(10443, 0))
	private.Spec.Device = &towlinev1.Device{}
	serve(t, s, private)
	expect(t, dial(t, "tcp", 10000), "tcp 100.64.0.1:53")
	expect(t, dial(t, "udp", 10001), "udp 100.64.0.1:53")
	expect(t, dial(t, "tcp", 10443), "tcp [fd7a:115c:a1e0::2]:10443")
}

func TestEditsDisturbNoOpenConnection(t *testing.T) {
	s, _ := newServer(t, Options{Scale: 0.001})
	serve(t, s, toTarget("a", "100.64.0.1", tcpPort(80, 10000), udpPort(53, 10001)))
	stream, datagrams := dial(t, "tcp", 10000), dial(t, "udp", 10001)
	expect(t, stream, "tcp 100.64.0.1:80")
	serve(t, s, toTarget("b", "100.64.0.2", tcpPort(80, 10002)))
	removed := dial(t, "tcp", 10002)
	expect(t, removed, "tcp 100.64.0.2:80")
	serve(t, s, toTarget("a", "100.64.0.1", udpPort(53, 10001), tcpPort(81, 10003)))
	s.Remove("b")
	eventually(t, "both ports to close", func() bool { return !works(10000) && !works(10002) })
	eventually(t, "the removed Service's connection to end", func() bool { _, err := ask(removed); return err != nil })
	expect(t, stream, "tcp 100.64.0.1:80")
	expect(t, datagrams, "udp 100.64.0.1:53")
}

func TestADrainingPortServesUntilAnotherNeedsIt(t *testing.T) {
	s, _ := newServer(t, Options{})
	a, b := toTarget("a", "100.64.0.1", tcpPort(80, 10000)), toTarget("b", "100.64.0.2", tcpPort(81, 10000))
	serve(t, s, a)
	if state := s.Set(b); state.Serving || state.Problem.Reason != reason.PortUnavailable {
		t.Errorf("a port was shared: %+v", state)
	}
	s.Remove("b")
	s.Remove("a")
	expect(t, dial(t, "tcp", 10000), "tcp 100.64.0.1:80")
	serve(t, s, a)
	s.Remove("a")
	serve(t, s, b)
	expect(t, dial(t, "tcp", 10000), "tcp 100.64.0.2:81")
}

func TestARemovedPortClosesAtOnceAndAMovedOneDrains(t *testing.T) {
	s, _ := newServer(t, Options{})
	serve(t, s, toTarget("a", "100.64.0.1", tcpPort(80, 10000), tcpPort(22, 10001), udpPort(22, 10002)))
	serve(t, s, toTarget("a", "100.64.0.2", tcpPort(80, 10003), udpPort(22, 10002)))
	if !works(10000) || !works(10003) || works(10001) {
		t.Errorf("the moved port works: %t, its successor: %t, the removed one: %t", works(10000), works(10003), works(10001))
	}
	serve(t, s, toTarget("a", "100.64.0.2"))
	if works(10000) || works(10003) {
		t.Error("a port is open although none is declared")
	}
}

func TestADrainingExposureFollowsEditsAndOpensNothing(t *testing.T) {
	s, _ := newServer(t, Options{})
	serve(t, s, toTarget("a", "100.64.0.1", tcpPort(80, 10000), tcpPort(22, 10001)))
	s.Remove("a")
	s.Amend(toTarget("a", "100.64.0.1", tcpPort(80, 10000), tcpPort(443, 10002)))
	if !works(10000) || works(10001) || works(10002) {
		t.Errorf("the kept port works: %t, the removed one: %t, the new one: %t", works(10000), works(10001), works(10002))
	}
}

func TestWithoutATargetNothingIsDialled(t *testing.T) {
	s, tailnet := newServer(t, Options{})
	tailnet.name("", peerB)
	serve(t, s, toTarget("a", "100.64.0.1", tcpPort(80, 10000)))
	if state := s.Set(toTarget("a", "", tcpPort(80, 10000))); state.Serving || works(10000) || tailnet.dials.Load() != 0 {
		t.Errorf("got %+v after %d dials", state, tailnet.dials.Load())
	}
}

func TestABusyPortIsTriedAgain(t *testing.T) {
	changed := make(chan struct{}, 1)
	s, _ := newServer(t, Options{Changed: func() { changed <- struct{}{} }})
	squatter := must.Get(net.Listen("tcp", netip.AddrPortFrom(podAddr, 10000).String()))
	if state := s.Set(toTarget("a", "100.64.0.1", tcpPort(80, 10000))); state.Serving {
		t.Error("served on a busy port")
	}
	if err := squatter.Close(); err != nil {
		t.Fatal(err)
	}
	<-changed
	if !s.State("a").Serving || !works(10000) {
		t.Errorf("not served: %v", s.State("a").Problem)
	}
}

func TestTargetsAreFollowed(t *testing.T) {
	changes := 0
	s, tailnet := newServer(t, Options{Changed: func() { changes++ }})
	if state := s.Set(toTarget("a", "db.corp.example", tcpPort(80, 10000),
		udpPort(53, 10001))); state.Problem.Reason != reason.TargetNotFound {
		t.Fatalf("got %+v", state)
	}
	flow := dial(t, "udp", 10001)
	for _, addrs := range [][]netip.Addr{{peerA}, {peerB6, peerB}} {
		tailnet.name("db.corp.example", addrs...)
		s.Refresh()
		want := addrs[len(addrs)-1].String() // the client's own family
		expect(t, dial(t, "tcp", 10000), "tcp "+want+":80")
		expect(t, flow, "udp "+want+":53")
	}
	tailnet.name("db.corp.example")
	s.Refresh()
	if s.State("a").Serving || works(10000) || changes != 2 {
		t.Errorf("a vanished target: %+v after %d changes", s.State("a"), changes)
	}
}

func TestATargetWithNoRouteIsNeverDialled(t *testing.T) {
	s, tailnet := newServer(t, Options{})
	state := s.Set(toTarget("a", "192.0.2.7", tcpPort(80, 10000)))
	if state.Serving || state.Problem.Reason != reason.NoRouteToTarget || !strings.Contains(state.Problem.Message, "acceptRoutes") {
		t.Errorf("got %+v", state.Problem)
	}
	if works(10000) || tailnet.dials.Load() != 0 {
		t.Error("it was dialled")
	}
}

func TestViaNames(t *testing.T) {
	for name, want := range map[string]string{
		"10-1-2-3-via-7":                   "fd7a:115c:a1e0:b1a:0:7:a01:203",
		"10-1-2-3-via-0x1f.example.ts.net": "fd7a:115c:a1e0:b1a:0:1f:a01:203",
		"10-1-2-300-via-7":                 "",
		"10-1-2-3-via-7x.ts.net":           "",
		"10-1-2-3-via-99999999999":         "",
		"db.example.ts.net":                "",
	} {
		if addr, ok := ViaAddress(name); ok != (want != "") || ok && addr.String() != want {
			t.Errorf("%s: got %v, want %q", name, addr, want)
		}
	}
}

func TestTenThousandPorts(t *testing.T) {
	s, _ := newServer(t, Options{})
	const first, count = 10000, 10000
	for i := int32(0); i < count; i += 2 {
		serve(t, s, toTarget(fmt.Sprint(i), "100.64.0.1", tcpPort(i+1, first+i), udpPort(i+2, first+i+1)))
	}
	for i := uint16(0); i < count; i += 998 {
		expect(t, dial(t, "tcp", first+i), fmt.Sprint("tcp 100.64.0.1:", i+1))
		expect(t, dial(t, "udp", first+i+1), fmt.Sprint("udp 100.64.0.1:", i+2))
	}
}

// State gives an Exposure's state, which is the zero State if it is not Set.
func (s *Server) State(name string) State {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.exposures[name]; e != nil {
		return e.state()
	}
	return State{}
}
