package l4

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/reach"
	"github.com/towline-k8s/towline/test/must"
)

func TestAPlanHasNoForbiddenBackend(t *testing.T) {
	own, other := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	forwarder := NewEngine(Options{Permit: Guard(own)}).Forwarder("test", nil, nil)
	defer forwarder.Close()
	var plan Plan
	forwarder.Watch(func(p Plan) { plan = p })
	err := forwarder.Update(&towlinev1.Forward{
		Hosts: []string{own.String(), other.String()},
		Ports: []towlinev1.ForwardPort{{Protocol: "TCP", Port: 80, Addresses: []string{"127.0.0.1:9002", "192.0.2.1:9002"}}},
	})
	if err != nil || !slices.Equal(plan.Hosts, []netip.AddrPort{netip.AddrPortFrom(other, 0)}) ||
		len(plan.Ports) != 1 || len(plan.Ports[0].Backends) > 0 {
		t.Errorf("got %+v, %v", plan, err)
	}
}

func TestTheKernelsFlowsShowABackendThatFails(t *testing.T) {
	backend := netip.MustParseAddrPort("192.0.2.2:8080")
	for name, c := range map[string]struct {
		port    uint16
		fare    func(*Bypassed)
		failing bool
	}{
		"refused":            {80, func(b *Bypassed) { b.End(Result{Err: reach.ErrRefused}) }, true},
		"never answered":     {80, func(*Bypassed) {}, true},
		"opened":             {80, func(b *Bypassed) { b.Opened(backend, 0) }, false},
		"an undeclared port": {22, func(b *Bypassed) { b.End(Result{Err: reach.ErrRefused}) }, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			monitor := reach.NewMonitor(0, func(string) {})
			spec := &towlinev1.Forward{Hosts: []string{backend.Addr().String()},
				Ports: []towlinev1.ForwardPort{{Protocol: "TCP", Port: 80, Addresses: []string{backend.String()}}}}
			monitor.Follow(&towlinev1.Exposure{Spec: towlinev1.ExposureSpec{Forward: spec}})
			defer monitor.Forget("")
			forwarder := NewEngine(Options{Reach: monitor}).Forwarder("", nil, nil)
			defer forwarder.Close()
			forwarder.backends.Dial = func(context.Context, reach.Target) (net.Conn, error) { return nil, syscall.ECONNREFUSED }
			must.Succeed(t, forwarder.Update(spec))
			c.fare(forwarder.Bypass(Flow{Network: TCP, Source: caller, Destination: netip.AddrPortFrom(service.Addr(), c.port)}, func() {}))
			time.Sleep(30 * time.Second)
			if got := monitor.Failing(""); (got != nil) != c.failing || got != nil && got.Cause != wire.CauseRefused {
				t.Errorf("%s: got %+v", name, got)
			}
		})
	}
}
