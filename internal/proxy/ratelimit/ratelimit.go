// Package ratelimit counts requests for any number of callers in bounded memory.
//
// All that it keeps of a caller is the time at which its allowance will be whole again (GCRA), and
// that is never dropped early, so no flood resets a limit. x/time/rate has no table of callers,
// and one that evicts would forget.
package ratelimit

import (
	"hash/maphash"
	"maps"
	"net/netip"
	"sync"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

const (
	// MaxCallers is how many a Table counts exactly.
	MaxCallers = 1 << 16
	// Further callers share a count-min sketch. One is held to another's count only if others have all its cells.
	sketchCells, cellsEach = 1 << 20, 4
	// networkBits is the IPv6 prefix that counts as one caller in the sketch, as one customer may have all of it.
	networkBits = 48
	sweepPause  = time.Second
)

var (
	seed   = maphash.MakeSeed()
	origin = time.Now()
)

// Limit is a compiled Rate. Equal ones share their counts, so those outlast a change of routes.
type Limit struct {
	id               uint64
	interval, period time.Duration
}

// NewLimit gives the Limit for a scope, such as a route's name.
func NewLimit(scope string, rate towlinev1.Rate) Limit {
	return Limit{maphash.String(seed, scope+" "+rate.String()), rate.Interval(), rate.Interval() * time.Duration(rate.Requests)}
}

type key struct {
	limit   uint64
	address [16]byte
}

// Table counts callers against Limits. The zero value is ready, and it is safe for concurrent use.
type Table struct {
	mu sync.Mutex
	// whole has the time since origin at which each caller's allowance is whole again.
	whole     map[key]time.Duration
	nextSweep time.Duration
	// sketch is nil unless whole has overflowed. Nothing in it is later than sketchEnd.
	sketch    *[sketchCells]time.Duration
	sketchEnd time.Duration
}

// Take counts a request and gives 0, or gives how long the caller must wait. A refused request is not counted.
func (t *Table) Take(l Limit, caller netip.Addr) time.Duration {
	return t.take(l, caller, time.Since(origin))
}

func (t *Table) take(l Limit, caller netip.Addr, now time.Duration) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep(now)
	k := key{l.id, caller.As16()}
	whole, known := t.whole[k]
	if !known && t.sketch != nil {
		whole = t.sketchEnd
		for _, cell := range cellsOf(l, caller) {
			whole = min(whole, t.sketch[cell])
		}
	}
	whole = max(whole, now) + l.interval
	if wait := whole - now - l.period; wait > 0 {
		return wait
	}
	if known || len(t.whole) < MaxCallers {
		t.whole[k] = whole
		return 0
	}
	if t.sketch == nil {
		t.sketch = new([sketchCells]time.Duration)
	}
	for _, cell := range cellsOf(l, caller) {
		t.sketch[cell] = max(t.sketch[cell], whole)
	}
	t.sketchEnd = max(t.sketchEnd, whole)
	return 0
}

// sweep forgets the callers whose allowance is whole.
func (t *Table) sweep(now time.Duration) {
	if now < t.nextSweep {
		return
	}
	t.nextSweep = now + sweepPause
	if maps.DeleteFunc(t.whole, func(_ key, whole time.Duration) bool { return whole <= now }); len(t.whole) == 0 {
		t.whole = map[key]time.Duration{} // An emptied map keeps its memory.
	}
	if t.sketchEnd <= now {
		t.sketch = nil
	}
}

func cellsOf(l Limit, caller netip.Addr) (cells [cellsEach]uint64) {
	if caller.Is6() {
		caller = netip.PrefixFrom(caller, networkBits).Masked().Addr()
	}
	// Double hashing. Hashes of keys that differ only in a counter would collide together.
	hash := maphash.Comparable(seed, key{l.id, caller.As16()})
	for i := range cells {
		cells[i] = (hash + uint64(i)*(hash>>32|1)) % sketchCells
	}
	return cells
}
