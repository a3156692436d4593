package tailscale

import (
	"context"
	"sync"
)

// nameLocks lets one caller at a time work on each name. The zero value is
// ready, and a name takes no memory while it is free.
type nameLocks struct {
	mu sync.Mutex
	// held has, for each name in use, a channel that closes on release.
	held map[string]chan struct{}
}

func (l *nameLocks) lock(ctx context.Context, name string) (unlock func(), err error) {
	for {
		released, acquired := l.try(name)
		if acquired {
			return func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				delete(l.held, name)
				close(released)
			}, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *nameLocks) try(name string) (released chan struct{}, acquired bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if other, busy := l.held[name]; busy {
		return other, false
	}
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	l.held[name] = make(chan struct{})
	return l.held[name], true
}
