package l4

import (
	"errors"
	"net"
	"net/netip"
	"testing"

	"github.com/towline-k8s/towline/test/must"
)

func TestFloodsLeaveRoomForAQuietExposure(t *testing.T) {
	engine := NewEngine(Options{})
	flood := func(network Network) (taken int) {
		relay := relayTo(t, engine, nil)
		for range DefaultProcessTCP {
			if _, err := relay.reserve(network); err == nil {
				taken++
			} else if !errors.Is(err, ErrLimit) {
				t.Fatal(err)
			}
		}
		return taken
	}
	for network, want := range map[Network][3]int{TCP: {16384, 16384, 64}, UDP: {8192, 8192, 32}} {
		if got := [3]int{flood(network), flood(network), flood(network)}; got != want {
			t.Errorf("three Exposures got %v %s flows, want %v", got, network, want)
		}
	}
}

func TestAUDPFloodHoldsBoundedMemoryAndSparesOtherExposures(t *testing.T) {
	const limit, sources, mostEach = 256, 4000, 8 << 10
	engine := loopbackEngine(Options{Exposure: Limits{UDP: limit}})
	echo := udpEcho(t, "")
	dial, point := listenUDP(t, engine)
	point(udpEcho(t, "other "))
	bystander := dial()
	exchange(bystander, "x")

	flooded := engine.Router("flooded")
	defer flooded.Close()
	before := heap()
	for port := range uint16(sources) {
		flow := Flow{Network: UDP, Source: netip.AddrPortFrom(caller.Addr(), port+1), Destination: echo}
		must.Get(flooded.openUDP(flow, flooded.admit, func(p []byte) (int, error) { return len(p), nil }, func() {})).send([]byte("x"))
	}
	if _, open := engine.Open(); open != limit+1 {
		t.Errorf("%d flows are open, want %d and the bystander's", open, limit)
	}
	eventually(t, "the memory of ended flows", func() bool { return heap()-before < limit*mostEach })
	for _, client := range []net.Conn{bystander, dial()} {
		if got := exchange(client, "x"); got != "other x" {
			t.Errorf("the other Exposure answered %q", got)
		}
	}
}
