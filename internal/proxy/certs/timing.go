package certs

import (
	"time"

	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// adviceInterval is the longest time between two requests for renewal
	// information, and minAdviceInterval the shortest that an authority can ask for.
	adviceInterval    = 6 * time.Hour
	minAdviceInterval = time.Minute
	// grantPoll backs up TailnetChanged.
	grantPoll = time.Minute

	firstRetry = 50 * time.Millisecond
	lastRetry  = 30 * time.Second
	// quietFailures take about three seconds, more than a new grant needs to
	// reach every API server.
	quietFailures = 6
)

// failures is a run of failed calls to the API server.
type failures struct {
	count int
	last  error
}

// add counts a failure, and gives the time of the next try.
func (f *failures) add(err error, scale wait.Scale) time.Time {
	delay := min(firstRetry<<min(f.count, 10), max(scale.Of(lastRetry), firstRetry))
	f.count, f.last = f.count+1, err
	return time.Now().Add(delay)
}

// lasting reports whether the run is long enough to tell the user.
func (f *failures) lasting() bool { return f.count > quietFailures }

// earliest gives the earlier of two times, where zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// roundUp keeps a wait from being cut short where times are stored in seconds.
func roundUp(t time.Time) time.Time { return t.Add(time.Second - 1).Truncate(time.Second) }
