package reach

import (
	"context"
	"net/netip"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// rig is a Service with ports 1 and 2. Port 2 has two addresses. Its time is synctest's.
type rig struct {
	*testing.T
	monitor  *Monitor
	exposure *towlinev1.Exposure

	mu     sync.Mutex
	broken map[Target]wire.Cause
	probes map[Target]int
	// told is what a reconciler would have reported, in order.
	told []*wire.Failing
}

var (
	one, two, twin, undeclared = tcp("10.0.0.1:1"), tcp("10.0.0.2:2"), tcp("10.0.0.3:2"), tcp("10.0.0.1:22")
	portOne, portTwo           = wire.BackendPort{Protocol: "TCP", Port: 1}, wire.BackendPort{Protocol: "TCP", Port: 2}
)

func tcp(address string) Target { return Target{"tcp", netip.MustParseAddrPort(address)} }

func run(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, broken: map[Target]wire.Cause{}, probes: map[Target]int{}, told: []*wire.Failing{nil}}
		r.exposure = &towlinev1.Exposure{Spec: towlinev1.ExposureSpec{Forward: &towlinev1.Forward{Ports: []towlinev1.ForwardPort{
			{Protocol: corev1.ProtocolTCP, Port: 1, Addresses: []string{one.Address.String()}},
			{Protocol: corev1.ProtocolTCP, Port: 2, Addresses: []string{two.Address.String(), twin.Address.String()}},
		}}}}
		r.monitor = NewMonitor(0, func(string) { go r.report() })
		r.monitor.Follow(r.exposure)
		defer r.monitor.Forget("")
		test(r)
	})
}

func (r *rig) report() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := r.monitor.Failing(""); !reflect.DeepEqual(now, r.told[len(r.told)-1]) {
		r.told = append(r.told, now)
	}
}

func (r *rig) Probe(_ context.Context, target Target) wire.Cause {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.probes[target]++
	return r.broken[target]
}

func (r *rig) set(cause wire.Cause, targets ...Target) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, target := range targets {
		r.broken[target] = cause
	}
}

func (r *rig) call(targets ...Target) {
	for _, target := range targets {
		r.mu.Lock()
		cause := r.broken[target]
		r.mu.Unlock()
		if at := r.monitor.Begin("", target, r); cause == "" {
			at.Reached()
		} else {
			at.Failed(cause)
		}
	}
}

// expect waits, and then wants exactly these changes of the report since its last call.
func (r *rig) expect(within time.Duration, want ...*wire.Failing) {
	r.Helper()
	time.Sleep(within)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := r.told[1:]; len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
		r.Errorf("reported %d changes, the last %+v, want %d", len(got), r.told[len(got)], len(want))
	}
	r.told = r.told[len(r.told)-1:]
}

func (r *rig) expectProbes(target Target, want int) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := r.probes[target]; got != want {
		r.Errorf("%s was probed %d times, want %d", target.Address, got, want)
	}
}

func TestOneFailedCallFindsAnOutageAndNoneItsEnd(t *testing.T) {
	run(t, func(r *rig) {
		r.set(wire.CauseRefused, one)
		r.call(one)
		r.expect(21*time.Second, &wire.Failing{Backend: portOne, Cause: wire.CauseRefused, Total: true})
		r.expect(time.Hour)
		r.set(wire.CauseUnreachable, one)
		r.expect(21*time.Second, &wire.Failing{Backend: portOne, Cause: wire.CauseUnreachable, Total: true})
		r.set("", one)
		r.expect(6*time.Second, nil)
		clear(r.probes)
		r.expect(time.Hour)
		r.expectProbes(one, 0)
		r.expectProbes(two, 0)
	})
}

func TestWhatReportsNothing(t *testing.T) {
	for name, second := range map[string]func(*rig, int){
		"a healthy backend":  func(r *rig, _ int) { r.call(one) },
		"an undeclared port": func(r *rig, _ int) { r.set(wire.CauseRefused, undeclared); r.call(undeclared) },
		"callers that leave": func(r *rig, _ int) { r.monitor.Begin("", one, r).Doubt() },
		"ten bad seconds in each minute": func(r *rig, second int) {
			if r.set("", one); second%60 < 10 {
				r.set(wire.CauseRefused, one)
			}
			r.call(one)
		},
		"one error in twenty": func(r *rig, _ int) {
			r.monitor.Begin("", one, r).Failed(wire.CauseRefused)
			for range 19 {
				r.call(one)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				for i := range 600 {
					second(r, i)
					r.expect(time.Second)
				}
				r.expectProbes(undeclared, 0)
			})
		})
	}
}

func TestABackendThatWorksKeepsAnOutageFromBeingTotal(t *testing.T) {
	run(t, func(r *rig) {
		r.call(one, twin)
		r.expect(time.Hour)
		r.expectProbes(one, 0)
		r.set(wire.CauseRefused, two)
		r.call(two)
		r.expect(time.Hour, &wire.Failing{Backend: portTwo, Cause: wire.CauseRefused, Partly: true})
		r.expectProbes(one, 1)

		r.set(wire.CauseRefused, twin)
		r.call(twin)
		r.expect(time.Minute, &wire.Failing{Backend: portTwo, Cause: wire.CauseRefused})
		r.set(wire.CauseRefused, one)
		r.call(one)
		r.expect(time.Minute, &wire.Failing{Backend: portOne, Cause: wire.CauseRefused, Others: 1, Total: true})
	})
}

func TestAnEarlierSuccessVouchesForNothing(t *testing.T) {
	run(t, func(r *rig) {
		r.call(one, two)
		r.set(wire.CauseUnreachable, one, two)
		r.call(one)
		r.expect(21*time.Second, &wire.Failing{Backend: portOne, Cause: wire.CauseUnreachable, Total: true})
		r.call(twin)
		r.expect(0, &wire.Failing{Backend: portOne, Cause: wire.CauseUnreachable})
	})
}

func TestABadPodBehindAClusterIPIsNoOutage(t *testing.T) {
	run(t, func(r *rig) {
		for range 300 {
			r.monitor.Begin("", one, r).Failed(wire.CauseRefused)
			r.call(one, one)
			time.Sleep(time.Second)
		}
		r.expect(0, &wire.Failing{Backend: portOne, Cause: wire.CauseRefused, Partly: true})
		r.expect(40*time.Second, nil)
	})
}

func TestAnEditKeepsWhatStaysAndDropsTheRest(t *testing.T) {
	run(t, func(r *rig) {
		r.set(wire.CauseRefused, one)
		r.call(one)
		time.Sleep(time.Minute)
		for _, c := range []struct {
			down, failing bool
		}{{false, true}, {true, false}} {
			r.exposure.Generation++
			r.exposure.Spec.Forward.Down = c.down
			r.monitor.Follow(r.exposure)
			if got := r.monitor.Failing(""); (got != nil) != c.failing {
				r.Errorf("with Down %t: got %+v", c.down, got)
			}
		}
		synctest.Wait()
		clear(r.probes)
		time.Sleep(time.Hour)
		r.expectProbes(one, 0)
	})
}

func TestADialThatOutlastsAnOutageDoesNotCount(t *testing.T) {
	run(t, func(r *rig) {
		r.set(wire.CauseUnreachable, one)
		late := r.monitor.Begin("", one, r)
		late.DoubtIfSlow()
		r.expect(24*time.Second, &wire.Failing{Backend: portOne, Cause: wire.CauseUnreachable, Total: true})
		r.set("", one)
		r.expect(6*time.Second, nil)
		for range 60 {
			late.Failed(wire.CauseUnreachable)
			r.expect(time.Second)
		}
	})
}
