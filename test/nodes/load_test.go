package nodes_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	requestInterval = 200 * time.Millisecond
	// briefly is how long a connection is awaited on a path that may be down. TCP sends its SYN four times in it.
	briefly = 10 * time.Second
	// patiently is the same where a failure fails the test. It outlasts a stall of the whole machine.
	patiently = 90 * time.Second
)

// load starts a request on a path at each interval. One that hangs holds up no other, so a gap is
// not rounded up to a time-out.
type load struct {
	path
	started  time.Time
	stop     context.CancelFunc
	requests sync.WaitGroup

	mu         sync.Mutex
	served     int
	lastServed time.Time
	longestGap time.Duration
	// longestWait is that of a request that was served. A short black hole shows only here.
	longestWait time.Duration
	// failedAt has, for each request that failed, how long after the load's start it began.
	failedAt []time.Duration
	// unconnected are requests that got no connection, and broken those that failed later.
	unconnected, broken []error
}

// startLoads waits for a connection to a group for groupTimeout, and briefly for others.
func (w world) startLoads(paths []path, groupTimeout time.Duration) []*load {
	w.T.Helper()
	w.awaitPaths(paths)
	var loads []*load
	for _, p := range paths {
		timeout := briefly
		if p.replicated {
			timeout = groupTimeout
		}
		ctx, stop := context.WithCancel(w.T.Context())
		l := &load{path: p, started: time.Now(), stop: stop, lastServed: time.Now()}
		l.requests.Go(func() {
			for pace := time.Tick(requestInterval); ctx.Err() == nil; <-pace {
				l.requests.Go(func() {
					ctx, cancel := context.WithTimeout(w.T.Context(), timeout)
					defer cancel()
					began := time.Now()
					l.count(began, p.request(ctx))
				})
			}
		})
		loads = append(loads, l)
	}
	return loads
}

func (l *load) count(began time.Time, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if err == nil {
		l.served++
		l.longestGap, l.lastServed = max(l.longestGap, now.Sub(l.lastServed)), now
		l.longestWait = max(l.longestWait, now.Sub(began))
		return
	}
	l.failedAt = append(l.failedAt, began.Sub(l.started))
	if err = fmt.Errorf("%s: %w", now.Format(time.TimeOnly), err); errors.Is(err, errUnconnected) {
		l.unconnected = append(l.unconnected, err)
	} else {
		l.broken = append(l.broken, err)
	}
}

// spells groups the times of failures, so that a stray one is told from an outage.
func spells(times []time.Duration) (found []string) {
	const pause = 5 * time.Second
	slices.Sort(times)
	for first, i := 0, 0; i < len(times); i++ {
		if i == len(times)-1 || times[i+1]-times[i] > pause {
			found = append(found, fmt.Sprintf("(%d from %.1f to %.1f s)", i+1-first, times[first].Seconds(), times[i].Seconds()))
			first = i + 1
		}
	}
	return found
}

// endLoads waits until each path serves again, and logs what its callers saw.
func (w world) endLoads(loads []*load) {
	w.T.Helper()
	now := time.Now()
	for _, l := range loads {
		w.Eventually(func(context.Context) error {
			l.mu.Lock()
			defer l.mu.Unlock()
			if l.lastServed.Before(now) {
				return fmt.Errorf("%s has not served since %s", l.name, l.lastServed.Format(time.TimeOnly))
			}
			return nil
		})
		l.stop()
	}
	for _, l := range loads {
		l.requests.Wait()
		w.T.Logf("%-22s longest gap %5.1f s, longest wait %4.1f s; %d served, %d not connected and %d failed later %s",
			l.name+":", l.longestGap.Seconds(), l.longestWait.Seconds(), l.served, len(l.unconnected), len(l.broken),
			spells(l.failedAt))
	}
}

func (w world) checkGroupsRefusedNothing(loads []*load) {
	w.T.Helper()
	for _, l := range loads {
		if l.replicated && len(l.unconnected) > 0 {
			w.T.Errorf("%s: %v", l.name, l.unconnected)
		}
	}
}
