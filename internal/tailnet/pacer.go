package tailnet

import (
	"errors"
	"sync"
	"time"

	"github.com/towline-k8s/towline/internal/wait"
)

const (
	firstPause   = 2 * time.Second
	refusedPause = 15 * time.Second
	longestPause = time.Minute
)

// Pacer spaces out calls that keep failing, however often their object is
// reconciled. Include a call's input in its key, so that a corrected object is
// tried at once.
type Pacer struct {
	scale wait.Scale

	mu     sync.Mutex
	failed map[string]failure
	// sweepAt is the size at which failed is next looked through.
	sweepAt int
}

type failure struct {
	err   *Error
	pause time.Duration
	until time.Time
}

// NewPacer returns a Pacer whose pauses are scaled.
func NewPacer(scale wait.Scale) *Pacer {
	return &Pacer{scale: scale, failed: map[string]failure{}}
}

// Do runs call, unless the control plane failed it a short while ago; then it
// returns that failure again.
func (p *Pacer) Do(key string, call func() error) error {
	p.mu.Lock()
	last := p.failed[key]
	p.mu.Unlock()
	if time.Now().Before(last.until) {
		return last.err
	}

	err := call()

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.failed, key)
	if cause, ok := errors.AsType[*Error](err); ok {
		p.forgetAbandoned()
		pause := min(max(2*last.pause, shortestPause(cause.Kind)), longestPause)
		p.failed[key] = failure{cause, pause, time.Now().Add(max(p.scale.Of(pause), cause.RetryAfter))}
	}
	return err
}

func shortestPause(kind Kind) time.Duration {
	if kind == Invalid || kind == Foreign {
		return refusedPause
	}
	return firstPause
}

func (p *Pacer) forgetAbandoned() {
	if len(p.failed) < p.sweepAt {
		return
	}
	for key, f := range p.failed {
		if time.Since(f.until) > 10*longestPause {
			delete(p.failed, key)
		}
	}
	p.sweepAt = 2 * len(p.failed)
}
