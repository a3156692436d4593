package l4

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// recheckPeriod is how long a flow may outlast its caller's tags or grants. Not every change of those is announced.
const recheckPeriod = 5 * time.Second

// AdmitFunc gives the way to a flow's far side, or ErrCallerRefused or ErrTargetRefused.
// It is asked again while the flow is open, and so must have no effect of its own.
type AdmitFunc func(Flow) (DialFunc, error)

// Refused reports whether an error says that a flow is not allowed, rather than that it failed.
func Refused(err error) bool {
	return errors.Is(err, ErrCallerRefused) || errors.Is(err, ErrTargetRefused)
}

// admissions are the open flows of a Relay whose callers can lose their access.
type admissions struct {
	period time.Duration

	mu      sync.Mutex
	open    map[*admission]struct{}
	guarded bool
	// timer is pending while there is a guard and a flow.
	timer *time.Timer
}

type admission struct {
	flow  Flow
	admit AdmitFunc
	end   func(cause error)
}

// recheck ends the flow if its caller or target is refused, and for no other reason.
func (a *admission) recheck() {
	if _, err := a.admit(a.flow); Refused(err) {
		a.end(err)
	}
}

// SetGuarded says whether the Relay's AdmitFunc can now refuse a caller. If so,
// the open flows of those whom it refuses end, at once and from then on.
func (r *Relay) SetGuarded(guarded bool) {
	r.admissions.mu.Lock()
	r.admissions.guarded = guarded
	r.admissions.mu.Unlock()
	r.admissions.recheck()
}

// add follows a flow until forget is called.
func (s *admissions) add(a *admission) (forget func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[a] = struct{}{}
	s.schedule()
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, a)
	}
}

func (s *admissions) recheck() {
	var open []*admission
	s.mu.Lock()
	if s.guarded {
		open = slices.Collect(maps.Keys(s.open))
	}
	s.schedule()
	s.mu.Unlock()
	for _, a := range open {
		a.recheck()
	}
}

// schedule needs mu.
func (s *admissions) schedule() {
	if s.timer != nil || !s.guarded || len(s.open) == 0 {
		return
	}
	s.timer = time.AfterFunc(s.period, func() {
		s.mu.Lock()
		s.timer = nil
		s.mu.Unlock()
		s.recheck()
	})
}
