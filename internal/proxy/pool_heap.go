package proxy

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"sync"
	"time"
)

const (
	// deviceBuffers is what the library allocates for each device, in buffers of 64 KiB:
	// four batches of 128 for WireGuard, and one of 49 for what the stack sends.
	deviceBuffers = (4*128 + 49) * 64 << 10
	// leastHeadroom is the garbage that may always gather between two collections.
	leastHeadroom = 16 << 20
	// freeSlack is how much free memory a new device's buffers may land on.
	freeSlack = 2 << 20
	// buffersTime is how long a device that has started may take to allocate its buffers.
	buffersTime = 200 * time.Millisecond
	// settleTime is the quiet after devices have started or stopped, before their garbage is given back.
	settleTime = 2 * time.Second
	// restTime without a collection shows that the Pod is idle.
	restTime = time.Minute
)

// heapKeeper keeps the memory of a Pod of the pool near what its devices use.
//
// Nearly all of the heap is packet buffers that are never written, and so take
// no memory. Left alone, Go would let as much garbage gather as it counts in
// those, and would put a new device's buffers on recycled pages, which it must
// clear and then holds for good. So while devices start, garbage is collected
// only between two starts, and its pages are given back before the next.
type heapKeeper struct {
	changed chan struct{}

	mu sync.Mutex
	// lastStart is when the last device had started. It is zero once collections are paced again.
	lastStart time.Time
	// collected is the bytes allocated up to the last collection between starts, and in buffers since.
	collected uint64
}

// heapState is in bytes, but for cycle.
type heapState struct{ live, scanned, free, allocated, cycle uint64 }

func readHeap() heapState {
	samples := []runtimemetrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/cycles/total:gc-cycles"},
	}
	runtimemetrics.Read(samples)
	value := func(i int) uint64 { return samples[i].Value.Uint64() }
	return heapState{value(0), value(1), value(2), value(3), value(4)}
}

// headroom is the garbage between two collections. It is proportional to the work of one, in which buffers play no part.
func (s heapState) headroom() uint64 { return max(s.scanned/2, leastHeadroom) }

func newHeapKeeper() *heapKeeper { return &heapKeeper{changed: make(chan struct{}, 1)} }

// startDevice runs start with room for a device's buffers on pages that are not resident.
func (k *heapKeeper) startDevice(start func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	setGCPercent(-1)
	if state := readHeap(); k.lastStart.IsZero() || state.free > freeSlack || state.allocated > k.collected+state.headroom() {
		debug.FreeOSMemory()
		k.collected = readHeap().allocated
	}
	start()
	k.collected, k.lastStart = k.collected+deviceBuffers, time.Now()
	time.AfterFunc(buffersTime, k.endStarts)
	k.deviceChanged()
}

// endStarts paces collections again, unless another device has started meanwhile.
func (k *heapKeeper) endStarts() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.lastStart.IsZero() && time.Since(k.lastStart) >= buffersTime {
		k.lastStart = time.Time{}
		runtime.GC() // The pace is a share of the live heap, which has yet to count the new buffers.
		k.pace()
	}
}

// deviceChanged has garbage given back once things are quiet.
func (k *heapKeeper) deviceChanged() {
	select {
	case k.changed <- struct{}{}:
	default:
	}
}

// pace needs the lock.
func (k *heapKeeper) pace() {
	if state := readHeap(); k.lastStart.IsZero() {
		setGCPercent(int(100*state.headroom()/max(state.live, leastHeadroom)) + 1)
	}
}

// setGCPercent gives way to a GOGC that the user has set.
func setGCPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

func (k *heapKeeper) run(ctx context.Context) {
	for pause := restTime; ; {
		before := readHeap().cycle
		select {
		case <-ctx.Done():
			return
		case <-k.changed:
			pause = settleTime
			continue
		case <-time.After(pause):
		}
		k.mu.Lock()
		// A busy Pod would only fetch the pages again.
		if pause == settleTime || readHeap().cycle == before {
			debug.FreeOSMemory()
		}
		k.pace()
		k.mu.Unlock()
		pause = restTime
	}
}
