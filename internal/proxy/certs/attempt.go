package certs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/towline-k8s/towline/internal/wait"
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

// attempt runs ACME calls that all end at the first rateLimit that is not sat out, which is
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

const (
	// callTimeout keeps a lost answer from holding a worker for all of an order's time.
	callTimeout = 30 * time.Second
	// A wait of up to shortWait is sat out within a call, which is sent at most maxSends times.
	shortWait = 10 * time.Second
	maxSends  = 6
	// Let's Encrypt gives an address 20 nonces a second, 10 at once.
	nonceRate, nonceBurst = 10, 5
)

// limitWatcher keeps to the authority's limits on requests, and stops an attempt when that asks for a long wait.
type limitWatcher struct {
	client    *http.Client
	nonces    *rate.Limiter
	shortWait time.Duration
}

func newLimitWatcher(client http.Client, scale wait.Scale) limitWatcher {
	client.Timeout = callTimeout
	// Retry-After counts in seconds.
	return limitWatcher{&client, rate.NewLimiter(nonceRate, nonceBurst), max(scale.Of(shortWait), time.Second)}
}

func (w limitWatcher) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet && req.Context().Value(downloadKey{}) != nil {
		return nil, stopAttempt(req, errDownloaded)
	}
	for sends := 1; ; sends++ {
		resp, err := w.send(req)
		if err != nil {
			return nil, err
		}
		now := time.Now()
		limit := readRateLimit(resp, now)
		if limit == nil {
			return resp, nil
		}
		_ = resp.Body.Close()
		left := limit.until.Sub(now)
		if limit.until.IsZero() || left > w.shortWait || sends == maxSends {
			return nil, stopAttempt(req, limit)
		}
		// The proxies behind one address were all turned away together, so they spread out.
		if err := wait.Sleep(req.Context(), left+rand.N(time.Duration(sends)*time.Second)); err != nil {
			return nil, err
		}
	}
}

// send sends a copy of a request. If the nonce in it is used up, the library makes another.
func (w limitWatcher) send(req *http.Request) (_ *http.Response, err error) {
	req = req.Clone(req.Context())
	switch {
	case req.Method == http.MethodHead:
		err = w.nonces.Wait(req.Context())
	case req.GetBody != nil:
		req.Body, err = req.GetBody()
	}
	if err != nil {
		return nil, err
	}
	resp, err := w.client.Do(req)
	if located, ok := errors.AsType[*url.Error](err); ok {
		err = located.Err // The caller's client names the URL.
	}
	return resp, err
}

func stopAttempt(req *http.Request, cause error) error {
	if stop, ok := req.Context().Value(stopKey{}).(context.CancelCauseFunc); ok {
		stop(cause)
	}
	return cause
}

// readRateLimit gives the request to wait that a response makes, or nil.
func readRateLimit(resp *http.Response, now time.Time) *rateLimit {
	status, until := resp.StatusCode, retryAfter(resp.Header.Get("Retry-After"), now)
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
