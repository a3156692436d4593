package certs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// rateLimit is an authority's request to wait.
type rateLimit struct {
	status int
	detail string
	// until is zero if the authority named no time.
	until time.Time
}

func (r *rateLimit) Error() string { return fmt.Sprintf("HTTP %d: %s", r.status, r.detail) }

type (
	stopKey     struct{}
	downloadKey struct{}
)

var errDownloaded = errors.New("the certificate has been downloaded")

// downloading makes an attempt end once it has the certificate. The library
// would go on to ask for renewal information, with retries that take seconds,
// while the certificate is stored nowhere.
func downloading(ctx context.Context) context.Context {
	return context.WithValue(ctx, downloadKey{}, true)
}

// attempt runs ACME calls that all end at the first rateLimit, which is
// then the error. The ACME library would hide Retry-After, and retry some calls.
func attempt[T any](ctx context.Context, timeout time.Duration, calls func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	result, err := calls(context.WithValue(ctx, stopKey{}, stop))
	if cause := context.Cause(ctx); err != nil && !errors.Is(cause, ctx.Err()) {
		return result, cause
	}
	return result, err
}

// limitWatcher stops an attempt when the authority asks it to wait.
type limitWatcher struct{ next http.RoundTripper }

func (w limitWatcher) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet && req.Context().Value(downloadKey{}) != nil {
		return nil, stopAttempt(req, errDownloaded)
	}
	resp, err := w.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	limit := readRateLimit(resp)
	if limit == nil {
		return resp, nil
	}
	_ = resp.Body.Close()
	return nil, stopAttempt(req, limit)
}

func stopAttempt(req *http.Request, cause error) error {
	if stop, ok := req.Context().Value(stopKey{}).(context.CancelCauseFunc); ok {
		stop(cause)
	}
	return cause
}

// readRateLimit gives the request to wait that a response makes, or nil.
func readRateLimit(resp *http.Response) *rateLimit {
	status, until := resp.StatusCode, retryAfter(resp.Header.Get("Retry-After"), time.Now())
	if status != http.StatusTooManyRequests && (status < http.StatusInternalServerError || until.IsZero()) {
		return nil
	}
	problem := struct{ Detail string }{http.StatusText(status)}
	// Any other body leaves the status to speak for itself.
	_ = json.NewDecoder(io.LimitReader(resp.Body, 4<<10)).Decode(&problem)
	return &rateLimit{status: status, detail: problem.Detail, until: until}
}

// maxRetryAfter bounds a wait. It is stored, so a wrong header would outlast restarts.
const maxRetryAfter = 7 * 24 * time.Hour

// retryAfter reads a Retry-After header. It gives zero unless that names a
// future time, so that "0" cannot cause a tight loop.
func retryAfter(header string, now time.Time) time.Time {
	if seconds, err := strconv.ParseInt(header, 10, 32); err == nil && seconds > 0 {
		return now.Add(min(time.Duration(seconds)*time.Second, maxRetryAfter))
	}
	if date, err := http.ParseTime(header); err == nil && date.After(now) {
		return now.Add(min(date.Sub(now), maxRetryAfter))
	}
	return time.Time{}
}
