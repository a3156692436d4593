package faults_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/towline-k8s/towline/lab/authority"
	"github.com/towline-k8s/towline/lab/control/fault"
)

const (
	// No Pod may make one call more than maxRepeats times in repeatWindow. The product's pauses
	// are scaled to a tenth, and several objects may need the same listing.
	maxRepeats   = 100
	repeatWindow = 5 * time.Second
	// maxOrders is Let's Encrypt's weekly limit for one name.
	maxOrders = 5
)

// burst is the repeats of one call within repeatWindow.
type burst struct {
	call  string
	calls int
}

func (b burst) String() string {
	return fmt.Sprintf("%s, %d times in %s", b.call, b.calls, repeatWindow)
}

func (b burst) check() error {
	if b.calls > maxRepeats {
		return fmt.Errorf("%s; the limit is %d", b, maxRepeats)
	}
	return nil
}

// meter sees the calls to both servers, disturbed or not.
type meter struct {
	taps []*fault.Injected

	mu      sync.Mutex
	recent  map[string][]time.Time
	busiest burst
}

// startMeter must come before the seed's faults, as the oldest is asked first.
func (w *world) startMeter() *meter {
	m := &meter{recent: map[string][]time.Time{}}
	watch := fault.Fault{When: func(c fault.Call) bool {
		if pod := w.cluster.Agent.PodAt(c.From); pod != "" {
			m.note(fmt.Sprintf("%s %s of %s", c.Method, c.Path, pod), c.Time)
		}
		return false
	}}
	m.taps = []*fault.Injected{w.apiServer.Inject(watch), w.plane.injector().Inject(watch)}
	return m
}

func (m *meter) note(call string, at time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.recent[call] = append(slices.DeleteFunc(m.recent[call], func(t time.Time) bool { return at.Sub(t) > repeatWindow }), at)
	if n := len(m.recent[call]); n > m.busiest.calls {
		m.busiest = burst{call, n}
	}
}

// stop gives the greatest burst.
func (m *meter) stop() burst {
	for _, tap := range m.taps {
		tap.Remove()
	}
	return m.busiest
}

// checkOrders bounds the certificates that were ordered for one name.
func (w *world) checkOrders(since time.Time) error {
	orders := map[string]int{}
	for _, order := range w.lab.Authority.Orders(authority.AnyName) {
		if order.Time.Before(since) || !strings.HasSuffix(order.Name, "."+w.tailnet.Domain()) {
			continue
		}
		if orders[order.Name]++; orders[order.Name] > maxOrders {
			return fmt.Errorf("%s was ordered more than %d times", order.Name, maxOrders)
		}
	}
	return nil
}
