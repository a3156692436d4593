package reach

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

// maxWitnesses bounds the addresses that are probed to learn whether an outage is total.
const maxWitnesses = 3

// watch is what is known of one Exposure's backends.
type watch struct {
	monitor    *Monitor
	exposure   string
	generation int64

	// mu also guards the addresses' fields.
	mu        sync.Mutex
	backends  []backend
	addresses map[Target]*address
	// lastOutage is shortly before an address was last found down. An earlier success vouches for no other.
	lastOutage time.Time
}

func (w *watch) follow(backends []backend) {
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.addresses
	w.backends, w.addresses = backends, map[Target]*address{}
	for _, b := range backends {
		for _, target := range b.targets {
			if w.addresses[target] = old[target]; old[target] == nil {
				w.addresses[target] = &address{watch: w, target: target}
			}
		}
	}
	for target, a := range old {
		if w.addresses[target] == nil && a.stop != nil {
			a.stop()
		}
	}
}

func (w *watch) address(target Target) *address {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.addresses[target]
}

// works needs mu.
func (w *watch) works(a *address) bool {
	return a.verdict == lossy || a.verdict == fine && a.reached.After(w.lastOutage)
}

func (w *watch) failing() (worst *wire.Failing) {
	w.mu.Lock()
	defer w.mu.Unlock()
	failing, total := 0, true
	for _, b := range w.backends {
		found := wire.Failing{Backend: b.BackendPort}
		for _, target := range b.targets {
			a := w.addresses[target]
			if a.verdict != fine && found.Cause == "" {
				found.Cause = a.shown
			}
			found.Partly = found.Partly || w.works(a)
		}
		if total = total && !found.Partly; found.Cause == "" {
			continue
		}
		if failing++; worst == nil || worst.Partly && !found.Partly {
			worst = new(found)
		}
	}
	if worst != nil {
		worst.Others, worst.Total = failing-1, total
	}
	return worst
}

// callWitnesses probes the addresses that callers have used most lately, unless one has been reached since a time.
// A quiet backend would otherwise count as down with the one that has failed, or as working for ever.
func (w *watch) callWitnesses(ctx context.Context, since time.Time) {
	var quiet []*address
	w.mu.Lock()
	for _, a := range w.addresses {
		if a.verdict != down && !a.reached.IsZero() {
			quiet = append(quiet, a)
		}
	}
	slices.SortFunc(quiet, func(a, b *address) int { return b.reached.Compare(a.reached) })
	if len(quiet) > 0 && quiet[0].reached.After(since) {
		quiet = nil
	}
	w.mu.Unlock()

	var probes sync.WaitGroup
	for _, a := range quiet[:min(len(quiet), maxWitnesses)] {
		probes.Go(func() { a.probe(ctx) })
	}
	probes.Wait()
}
