package l4

import (
	"errors"
	"net/netip"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/test/must"
)

var (
	stranger   = netip.MustParseAddrPort("100.64.0.9:4000")
	onlyCaller = towlinev1.Guard{Sources: &towlinev1.Sources{Allow: []string{"100.64.0.1/32"}}}
)

func TestARefusedCallerCausesNoDialAndDisplacesNoFlow(t *testing.T) {
	var dials atomic.Int32
	engine := NewEngine(Options{Exposure: Limits{UDP: 1}, Permit: func(addr netip.Addr) bool { dials.Add(1); return addr.IsLoopback() }})
	f := engine.Forwarder("test", byAddress, nil)
	defer f.Close()
	ports := []towlinev1.ForwardPort{port(corev1.ProtocolUDP, service.Port(), udpEcho(t, ""))}
	update(t, f, &towlinev1.Forward{Ports: ports, Hosts: []string{"127.0.0.1"}, Guard: onlyCaller})
	discard := func(p []byte) (int, error) { return len(p), nil }
	must.Get(f.openUDP(Flow{Network: UDP, Source: caller, Destination: service}, f.admit, discard, func() {}))

	_, udpErr := f.openUDP(Flow{Network: UDP, Source: stranger, Destination: service}, f.admit, discard, func() {})
	_, tcpErr := f.OpenTCP(stranger, netip.AddrPortFrom(service.Addr(), greeter(t, "127.0.0.1:0", "a").Port()))
	if !errors.Is(udpErr, ErrCallerRefused) || !errors.Is(tcpErr, ErrCallerRefused) || dials.Load() != 1 || udpFlows(engine) != 1 {
		t.Errorf("got %v and %v, with %d dials and %d flows", udpErr, tcpErr, dials.Load(), udpFlows(engine))
	}
}

func TestAGuardLeavesTheKernelNoRouteAndNoRefusedFlow(t *testing.T) {
	f := loopbackEngine(Options{}).Forwarder("test", byAddress, nil)
	defer f.Close()
	var plan Plan
	f.Watch(func(p Plan) { plan = p })
	spec := port80(netip.MustParseAddrPort("127.0.0.1:80"))
	spec.Hosts = []string{"127.0.0.1"}
	update(t, f, spec)
	var aborted []netip.AddrPort
	bypass := func(source netip.AddrPort) {
		b := f.Bypass(Flow{Network: TCP, Source: source, Destination: service}, func() { aborted = append(aborted, source) })
		t.Cleanup(func() { b.End(Result{}) })
	}
	bypass(caller)
	bypass(stranger)

	spec.Guard = onlyCaller
	update(t, f, spec)
	// The kernel took this one just before the guard came.
	late := netip.AddrPortFrom(stranger.Addr(), 1)
	bypass(late)
	if len(plan.Hosts)+len(plan.Ports) > 0 || len(aborted) != 2 || aborted[0] != stranger || aborted[1] != late {
		t.Errorf("the plan is %+v, and the flows of %v were aborted", plan, aborted)
	}
}
