package pathmtu

import (
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tailscale.com/tailcfg"
)

var (
	peerAddr   = netip.MustParseAddr("100.64.0.2")
	routedAddr = netip.MustParseAddr("192.168.0.9")
	direct4    = Route{Endpoint: netip.MustParseAddrPort("192.0.2.1:41641")}
	direct6    = Route{Endpoint: netip.MustParseAddrPort("[2001:db8::1]:41641")}
)

// conditions are those of the way to a peer.
type conditions struct {
	route Route
	// kernelMTU is what the kernel knows, or zero.
	kernelMTU int
	// blackHole drops every full-size ping, and lostPings that many of them.
	blackHole bool
	lostPings int
	down      bool
}

// onePeer is a tailnet whose only peer is 300 ms away, and routes every IPv4 address.
type onePeer struct {
	mu sync.Mutex
	conditions
	pings int
}

func (*onePeer) Peer(addr netip.Addr) (tailcfg.NodeView, bool) {
	return (&tailcfg.Node{ID: 1}).View(), addr.Is4()
}

func (n *onePeer) Ping(_ tailcfg.NodeView, size int, answered func(Pong)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pings++
	if size > 0 {
		n.lostPings--
	}
	if n.down || size > 0 && (n.blackHole || n.lostPings >= 0) {
		return
	}
	pong := Pong{n.route, 300 * time.Millisecond}
	time.AfterFunc(pong.Latency, func() { answered(pong) })
}

func (n *onePeer) set(c conditions) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conditions = c
}

func (n *onePeer) pingsSent() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.pings
}

func (n *onePeer) routeMTU(netip.AddrPort) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.kernelMTU == 0 {
		return 1500
	}
	return n.kernelMTU
}

func newTable(t *testing.T, linkMTU int, c conditions) (*Table, *onePeer) {
	network := &onePeer{conditions: c}
	table := NewTable(network)
	table.linkMTU, table.routeMTU = linkMTU, network.routeMTU
	t.Cleanup(table.Close)
	return table, network
}

// expectProbed has traffic start a probe, and checks the Limit after it.
func expectProbed(t *testing.T, table *Table, want Limit) {
	t.Helper()
	table.Limit(peerAddr)
	time.Sleep(time.Minute)
	if got := table.Limit(peerAddr); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	time.Sleep(time.Minute)
}

func TestAPeerStartsAtASafeSizeAndGetsWhatItsPathCarries(t *testing.T) {
	for name, c := range map[string]struct {
		conditions
		linkMTU, first int
		then           Limit
	}{
		"an ordinary path":       {conditions{route: direct6}, 1500, 1200, Limit{1280, true}},
		"a lossy path":           {conditions{route: direct4, lostPings: 2}, 1500, 1200, Limit{1280, true}},
		"a link that just fits":  {conditions{route: direct4, kernelMTU: 1340}, 1340, 1200, Limit{1280, true}},
		"a link one byte short":  {conditions{route: direct4, kernelMTU: 1339}, 1339, 1200, Limit{1264, true}},
		"a link under 1280":      {conditions{route: direct4, kernelMTU: 1230}, 1230, 1136, Limit{1168, true}},
		"a tiny route":           {conditions{route: direct4, kernelMTU: 68}, 1500, 1200, Limit{480, true}},
		"a black hole":           {conditions{route: direct4, blackHole: true}, 1500, 1200, Limit{1216, true}},
		"a black hole over IPv6": {conditions{route: direct6, blackHole: true}, 1500, 1200, Limit{1200, true}},
		"a peer relay":           {conditions{route: Route{direct6.Endpoint, true}, kernelMTU: 1280}, 1500, 1200, Limit{1184, true}},
		"DERP":                   {conditions{}, 1500, 1200, Limit{1280, true}},
		"DERP from a small link": {conditions{}, 1280, 1200, Limit{1200, true}},
		"a silent peer":          {conditions{down: true}, 1500, 1200, Limit{1200, false}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				table, _ := newTable(t, c.linkMTU, c.conditions)
				if got := table.Limit(peerAddr); got != (Limit{Size: c.first}) {
					t.Errorf("at first: got %+v, want %d", got, c.first)
				}
				expectProbed(t, table, c.then)
			})
		})
	}
}

func TestTheLimitFollowsThePath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, network := newTable(t, 1500, conditions{route: direct4})
		expectProbed(t, table, Limit{1280, true})
		network.set(conditions{down: true})
		expectProbed(t, table, Limit{1280, true})
		network.set(conditions{route: direct4, blackHole: true})
		expectProbed(t, table, Limit{1216, true})
		network.set(conditions{route: direct4})
		expectProbed(t, table, Limit{1280, true})

		network.set(conditions{route: direct4, kernelMTU: 1300})
		table.Refused(direct4.Endpoint)
		if got := table.Limit(routedAddr); got != (Limit{1232, true}) {
			t.Errorf("after a refused batch: got %+v", got)
		}
	})
}

func TestOnlyAPeerWithTrafficIsProbed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, network := newTable(t, 1500, conditions{route: direct4})
		table.Limit(peerAddr)
		time.Sleep(time.Second) // The probe has ended, and the next is not due.
		once := network.pingsSent()
		for addr, i := routedAddr, 0; i < 1000; addr, i = addr.Next(), i+1 {
			table.Limit(addr)
		}
		table.Limit(netip.IPv6Loopback())
		time.Sleep(2 * lifetime)
		if got := network.pingsSent(); got != once {
			t.Errorf("one probe takes %d pings, and %d were sent", once, got)
		}
		if got := table.Limit(peerAddr); got != (Limit{Size: 1200}) {
			t.Errorf("after a long silence: got %+v", got)
		}
	})
}

func TestProbesOfABusyPeerBecomeRare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, network := newTable(t, 1500, conditions{route: direct4})
		table.Limit(peerAddr)
		time.Sleep(time.Second)
		pingsPerProbe := network.pingsSent()
		for range 600 {
			table.Limit(peerAddr)
			time.Sleep(100 * time.Millisecond)
		}
		const probes = 8
		if got := network.pingsSent(); got > pingsPerProbe*probes {
			t.Errorf("%d pings in a minute", got)
		}
	})
}

func TestAPeerIsRelayedFromItsFirstAnswerThroughDERPUntilOneOverUDP(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, network := newTable(t, 1500, conditions{})
		if table.Relayed(peerAddr) {
			t.Error("relayed before any answer")
		}
		time.Sleep(301 * time.Millisecond)
		if !table.Relayed(peerAddr) {
			t.Error("not relayed after an answer through DERP")
		}
		network.set(conditions{route: direct4})
		time.Sleep(time.Minute)
		if table.Relayed(peerAddr) {
			t.Error("still relayed after an answer over UDP")
		}
	})
}
