package tailnet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// maxInFlight is well under the workers of any controller, so that one
	// tailnet cannot occupy them all.
	maxInFlight = 4
	// stallLimit is how long callers queue behind calls of which none ends.
	stallLimit = 2 * time.Second
	// probeInterval is how often a failing control plane is tried.
	probeInterval = 5 * time.Second
	// watchInterval is how often a control plane is tried while a listing is awaited.
	watchInterval = 10 * time.Second
)

// breaker keeps a control plane that hangs or is down from holding the
// controllers' workers. It bounds the calls in flight, and while the server is
// known to be failing it returns at once and leaves the trying to a probe in
// the background.
type breaker struct {
	probe                     func(context.Context) error
	stallLimit, probeInterval time.Duration
	// Listings of devices may rightly take a minute, so they do not take the slots of other calls.
	calls, listings lane

	mu sync.Mutex
	// answered is when the server last answered.
	answered time.Time
	// failure is set while the circuit is open.
	failure *Error
	probing bool
	probed  time.Time
}

// lane is the slots of one kind of call.
type lane struct {
	slots chan struct{}
	// moved is when a slot was last taken or freed. It needs breaker.mu.
	moved time.Time
}

func newBreaker(probe func(context.Context) error, stallLimit, probeInterval time.Duration) *breaker {
	return &breaker{
		probe: probe, stallLimit: stallLimit, probeInterval: probeInterval,
		calls: lane{slots: make(chan struct{}, maxInFlight)}, listings: lane{slots: make(chan struct{}, maxInFlight)},
	}
}

func (b *breaker) do(ctx context.Context, call func() error) error {
	return b.doIn(ctx, &b.calls, call)
}

// list is do for a listing of devices. Its deadline is too long to tell a server
// that hangs, so the probe does, and the listing ends when the circuit opens.
func (b *breaker) list(ctx context.Context, call func(context.Context) error) error {
	return b.doIn(ctx, &b.listings, func() error {
		watched, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		go func() {
			for wait.Sleep(watched, watchInterval) == nil {
				b.mu.Lock()
				if b.startProbe(ctx); b.failure != nil {
					cancel(b.failure)
				}
				b.mu.Unlock()
			}
		}()
		err := call(watched)
		if failure := outage(context.Cause(watched)); err != nil && failure != nil {
			return failure
		}
		return err
	})
}

func (b *breaker) doIn(ctx context.Context, l *lane, call func() error) error {
	if err := b.enter(ctx, l); err != nil {
		return err
	}
	defer func() { <-l.slots }()
	start := time.Now()
	err := call()
	if ctx.Err() == nil {
		b.observe(ctx, l, start, err)
	}
	return err
}

// enter takes a slot. It queues for one only while the calls ahead make progress.
func (b *breaker) enter(ctx context.Context, l *lane) error {
	for {
		patience, err := b.patience(ctx, l)
		if err != nil {
			return err
		}
		select {
		case l.slots <- struct{}{}:
			return b.admit(ctx, l)
		default:
			if patience <= 0 {
				return &Error{Kind: Unavailable,
					Message: "the control plane is not answering earlier calls; this is tried again, so look at the control plane's status if it lasts"}
			}
		}
		select {
		case l.slots <- struct{}{}:
			return b.admit(ctx, l)
		case <-time.After(patience):
		case <-ctx.Done():
			return &Error{Kind: Unavailable, Cause: ctx.Err(), Message: "time ran out while waiting for the control plane; this is tried again"}
		}
	}
}

// admit gives the slot back if the circuit opened while its caller queued.
func (b *breaker) admit(ctx context.Context, l *lane) error {
	if _, err := b.patience(ctx, l); err != nil {
		<-l.slots
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	l.moved = time.Now()
	return nil
}

// patience says how much longer queuing makes sense, or why no call is to be made.
func (b *breaker) patience(ctx context.Context, l *lane) (time.Duration, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failure != nil {
		b.startProbe(ctx)
		return 0, b.failure
	}
	if len(l.slots) < maxInFlight {
		return b.stallLimit, nil
	}
	return b.stallLimit - time.Since(l.moved), nil
}

// observe opens the circuit for a slow failure during which nothing else was
// answered. A quick one, or a listing's, may concern that call alone, so the probe decides.
func (b *breaker) observe(ctx context.Context, l *lane, start time.Time, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l.moved = time.Now()
	failure := outage(err)
	if failure == nil {
		b.answered, b.failure = time.Now(), nil
		return
	}
	if l == &b.calls && time.Since(start) > b.stallLimit && b.answered.Before(start) {
		b.open(failure)
	}
	b.startProbe(ctx)
}

// startProbe needs b.mu to be held.
func (b *breaker) startProbe(ctx context.Context) {
	if b.probing || time.Since(b.probed) < b.probeInterval {
		return
	}
	b.probing = true
	go func() {
		start := time.Now()
		failure := outage(b.probe(context.WithoutCancel(ctx)))
		b.mu.Lock()
		defer b.mu.Unlock()
		b.probing, b.probed = false, time.Now()
		if failure == nil {
			b.answered, b.failure = time.Now(), nil
		} else if b.answered.Before(start) {
			b.open(failure)
		}
	}()
}

// open needs b.mu to be held.
func (b *breaker) open(cause *Error) {
	b.failure = &Error{Kind: Unavailable, Cause: cause, Message: "calls to the control plane are paused until it recovers: " + cause.Message}
}

// outage gives err if it says that the server is not working. One that asks
// for a pause is, and the client already returns at once during that.
func outage(err error) *Error {
	if failure, ok := errors.AsType[*Error](err); ok && failure.Kind == Unavailable && failure.RetryAfter == 0 {
		return failure
	}
	return nil
}
