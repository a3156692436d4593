package l4

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/test/must"
)

func TestACallerKeepsItsPodWhileEndpointsAreCurrent(t *testing.T) {
	spec := port80(greeter(t, "127.0.0.1:0", "s"))
	spec.Ports[0].Affinity = true
	spec.Ports[0].Endpoints = []string{greeter(t, "127.0.1.1:0", "a").String(), greeter(t, "127.0.1.2:0", "b").String()}
	var current atomic.Bool
	current.Store(true)
	f := forwarder(t, Options{EndpointsCurrent: current.Load}, spec)
	answer := func(host byte, port uint16) string {
		source := netip.AddrPortFrom(netip.AddrFrom4([4]byte{100, 64, 0, host}), port)
		client, accepted := kernelTCP(t)
		go must.Get(f.OpenTCP(source, netip.AddrPortFrom(service.Addr(), 80)))(accepted)
		return readN(client, 1)
	}
	seen := map[string]int{}
	for host := range byte(20) {
		seen[answer(host, 1000)+answer(host, 2000)]++
	}
	if seen["aa"] == 0 || seen["bb"] == 0 || len(seen) != 2 {
		t.Errorf("each caller's two connections went to %v", seen)
	}
	if plan := f.table.Load().plan(f.engine); len(plan.Ports[0].Backends) > 0 {
		t.Errorf("the kernel is given %v", plan.Ports[0].Backends)
	}

	balancer, pod := f.table.Load().backends(TCP, 80).balancer, netip.MustParseAddrPort(spec.Ports[0].Endpoints[0])
	if !balancer.UsesEndpoint(f.engine, pod) {
		t.Error("a flow to a current endpoint counts as a stray")
	}
	current.Store(false)
	if got := answer(1, 3000); got != "s" || balancer.UsesEndpoint(f.engine, pod) {
		t.Errorf("stale endpoints are in use, and %q answers", got)
	}

	current.Store(true)
	spec.Ports[0].Addresses = nil
	update(t, f, spec)
	if _, err := connect(t, f, 80); err == nil {
		t.Error("a port that was closed leads to its endpoints")
	}
}

func TestANodeLocalPortIsDialledAtItsEndpointsWhileTheyAreCurrent(t *testing.T) {
	spec := port80(greeter(t, "127.0.0.1:0", "s"))
	pods := []netip.AddrPort{greeter(t, "127.0.1.1:0", "a"), greeter(t, "127.0.1.2:0", "b")}
	spec.Ports[0].NodeLocal, spec.Ports[0].Endpoints = true, []string{pods[0].String(), pods[1].String()}
	udp := spec.Ports[0]
	udp.Protocol = corev1.ProtocolUDP
	spec.Ports = append(spec.Ports, udp)
	var current atomic.Bool
	f := forwarder(t, Options{EndpointsCurrent: current.Load}, spec)
	for _, c := range []struct {
		current bool
		answers []string
		planned []netip.AddrPort
	}{{true, []string{"a", "b"}, pods}, {false, []string{"s", "s"}, nil}} {
		current.Store(c.current)
		answers := []string{readN(must.Get(connect(t, f, 80)), 1), readN(must.Get(connect(t, f, 80)), 1)}
		if slices.Sort(answers); !slices.Equal(answers, c.answers) {
			t.Errorf("%v answer, want %v", answers, c.answers)
		}
		flow := Flow{Network: UDP, Source: caller, Destination: netip.AddrPortFrom(service.Addr(), 80)}
		datagrams := closing(t, must.Get(f.dialBackend(t.Context(), f.table.Load(), flow)))
		if slices.Contains(pods, AddrPort(datagrams.RemoteAddr())) != c.current {
			t.Errorf("while current is %t, UDP goes to %s", c.current, datagrams.RemoteAddr())
		}
		if got := f.table.Load().plan(f.engine).Ports[0].Backends; !slices.Equal(got, c.planned) {
			t.Errorf("the kernel is given %v, want %v", got, c.planned)
		}
	}
}
