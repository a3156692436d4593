package pick

import (
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
)

// goldenStep is 2^64 divided by the golden ratio. Its multiples spread more
// evenly than random numbers, so shares are right even over a few requests.
const goldenStep = 0x9E3779B97F4A7C15

// Weighted hands out values in proportion to their weights. The zero value is
// empty. It may be used concurrently once it is no longer added to.
type Weighted[T any] struct {
	shares []share[T]
	total  uint64
	turn   atomic.Uint64
}

type share[T any] struct {
	value T
	// end is the sum of the weights up to and including this one.
	end uint64
}

// Add adds a value, unless it has no weight.
func (w *Weighted[T]) Add(value T, weight int32) {
	if weight <= 0 {
		return
	}
	w.total += uint64(weight)
	w.shares = append(w.shares, share[T]{value, w.total})
	// Frequent edits must not favour the first value.
	w.turn.Store(rand.Uint64())
}

// Next gives the value whose turn it is, or the zero value if there is none.
func (w *Weighted[T]) Next() (next T) {
	var point uint64
	if len(w.shares) > 1 {
		point, _ = bits.Mul64(w.turn.Add(goldenStep), w.total)
	}
	for _, s := range w.shares {
		if point < s.end {
			return s.value
		}
	}
	return next
}
