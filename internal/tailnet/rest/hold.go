package rest

import (
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	// maxInlineWait is the longest Retry-After that a call sits out.
	maxInlineWait = 2 * time.Second
	// maxHold keeps one absurd header from stopping the client for good.
	maxHold = time.Hour
	// defaultHold follows a 429 that names no time.
	defaultHold = time.Second
)

// hold is the time before which the server wants no request.
type hold struct {
	mu    sync.Mutex
	until time.Time
}

func (h *hold) extend(d time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if until := time.Now().Add(d); until.After(h.until) {
		h.until = until
	}
}

func (h *hold) remaining() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Until(h.until)
}

// askedWait gives the pause that a reply asks for, or 0.
func (c *Caller) askedWait(resp *http.Response) time.Duration {
	limited := resp.StatusCode == http.StatusTooManyRequests
	if !limited && resp.StatusCode < http.StatusInternalServerError {
		return 0
	}
	d, ok := retryAfter(resp.Header, time.Now())
	if !ok && limited {
		return c.scale.Of(defaultHold)
	}
	return d
}

// retryAfter reads the header in either form. A date is measured against the
// server's own Date where there is one, since the two clocks may differ.
func retryAfter(h http.Header, now time.Time) (time.Duration, bool) {
	value := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxHold), true
	}
	at, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		now = date
	}
	return min(max(at.Sub(now), 0), maxHold), true
}
