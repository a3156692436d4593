package proxy

import (
	"context"
	"runtime"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"time"

	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// memoryPeriod is the time between two looks at the process.
	memoryPeriod = 5 * time.Second
	// quietAllocation is the most that a proxy with little traffic allocates in that time.
	quietAllocation = 1 << 20
	// worthwhileGarbage and worthwhileGoroutines are each enough to give memory back for.
	worthwhileGarbage    = 16 << 20
	worthwhileGoroutines = 1000
	// aftermath is the looks that it takes the network stack to forget closed connections.
	aftermath = int(90 * time.Second / memoryPeriod)
)

// giveMemoryBack returns the memory of a burst once that is over. Go collects
// only as a process allocates, or every two minutes, and then frees pages slowly.
func giveMemoryBack(ctx context.Context) {
	var burst burstWatch
	for wait.Sleep(ctx, memoryPeriod) == nil {
		allocated := []runtimemetrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		runtimemetrics.Read(allocated)
		if burst.over(allocated[0].Value.Uint64(), runtime.NumGoroutine()) {
			// A buffer in a sync.Pool outlives one collection.
			runtime.GC()
			debug.FreeOSMemory()
		}
	}
}

// burstWatch follows the bytes that the process has allocated, and its
// goroutines, which stand for connections: closing one allocates next to nothing.
type burstWatch struct {
	// allocated is as of the last look, and settled as of the last burst's end.
	allocated, settled uint64
	// peak is the most goroutines since then.
	peak int
	// again counts the quiet looks until the last burst's aftermath has passed.
	again int
}

// over reports the end of each burst, and of its aftermath. It never does for a
// busy proxy, which would only fetch the pages again.
func (w *burstWatch) over(allocated uint64, goroutines int) bool {
	quiet := allocated-w.allocated <= quietAllocation
	w.allocated, w.peak = allocated, max(w.peak, goroutines)
	switch {
	case !quiet:
	case allocated-w.settled >= worthwhileGarbage || w.peak-goroutines >= worthwhileGoroutines:
		w.settled, w.peak, w.again = allocated, goroutines, aftermath
		return true
	case w.again > 0:
		w.again--
		return w.again == 0
	}
	return false
}
