package tailnet

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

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
	// failed has each key's last failure, until the call is taken for abandoned.
	failed *cache.Expiring
}

type failure struct {
	err   *Error
	pause time.Duration
	until time.Time
}

// NewPacer returns a Pacer whose pauses are scaled.
func NewPacer(scale wait.Scale) *Pacer {
	return &Pacer{scale: scale, failed: cache.NewExpiring()}
}

// Do runs call, unless the control plane failed it a short while ago; then it
// returns that failure again.
func (p *Pacer) Do(key string, call func() error) error {
	known, _ := p.failed.Get(key)
	last, _ := known.(failure)
	if time.Now().Before(last.until) {
		return last.err
	}
	err := call()
	cause, failed := errors.AsType[*Error](err)
	if !failed {
		p.failed.Delete(key)
		return err
	}
	shortest := firstPause
	if cause.Kind == Invalid || cause.Kind == Foreign || cause.Kind == QuotaReached {
		shortest = refusedPause
	}
	pause := min(max(2*last.pause, shortest), longestPause)
	until := time.Now().Add(max(p.scale.Of(pause), cause.RetryAfter))
	p.failed.Set(key, failure{cause, pause, until}, time.Until(until)+10*longestPause)
	return err
}
