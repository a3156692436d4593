package kernel

import (
	"context"
	"sync"
)

// chores runs, in order, what must not hold up a packet. The access log, for
// one, asks the device who a caller is, while the device may be waiting for
// the goroutine that carries that caller's packets.
type chores struct {
	wake chan struct{}

	mu      sync.Mutex
	pending []func()
}

func newChores() *chores { return &chores{wake: make(chan struct{}, 1)} }

func (c *chores) add(chore func()) {
	c.mu.Lock()
	c.pending = append(c.pending, chore)
	c.mu.Unlock()
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// run finishes what is pending when the context ends.
func (c *chores) run(ctx context.Context) {
	for last := false; !last; {
		select {
		case <-ctx.Done():
			last = true
		case <-c.wake:
		}
		c.mu.Lock()
		batch := c.pending
		c.pending = nil
		c.mu.Unlock()
		for _, chore := range batch {
			chore()
		}
	}
}
