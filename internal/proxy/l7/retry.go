package l7

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// retry is a rule's policy for a backend that fails.
type retry struct {
	towlinev1.Retry
	// timeout bounds each attempt. Zero means no bound.
	timeout time.Duration
}

// roundTrip sends a request until it succeeds, or may not be repeated. The last failure is passed on as it came.
func (r *retry) roundTrip(req *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	upload, err := holdUpload(req)
	if err != nil {
		return nil, err
	}
	for left := r.Attempts; ; left-- {
		resp, err := r.attempt(req, upload.body(), send)
		if left <= 0 || !r.repeats(req, resp, err) || !upload.whole() || req.Context().Err() != nil {
			return resp, err
		}
		if resp != nil {
			_ = resp.Body.Close()
		}
		backoff := max(r.Backoff.Duration, 0)
		select {
		case <-time.After(backoff + rand.N(backoff/2+1)):
		case <-req.Context().Done():
			return nil, context.Cause(req.Context())
		}
	}
}

// attempt sends the request once. Its timeout goes on while the answer is read.
func (r *retry) attempt(req *http.Request, body io.ReadCloser, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	ctx := req.Context()
	if r.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.timeout, errTimeout)
		context.AfterFunc(req.Context(), cancel)
	}
	once := req.WithContext(ctx)
	once.Body = body
	resp, err := send(once)
	if err != nil && errors.Is(context.Cause(ctx), errTimeout) {
		err = errTimeout
	}
	return resp, err
}

// repeats reports whether an outcome calls for another attempt. A backend that
// gave no answer may have acted, so then only a request that is safe to repeat gets one.
func (r *retry) repeats(req *http.Request, resp *http.Response, err error) bool {
	if err == nil {
		return slices.Contains(r.Codes, int32(resp.StatusCode))
	}
	return isDialError(err) || errors.Is(err, errNoAddress) || isIdempotent(req)
}

func isIdempotent(req *http.Request) bool {
	switch req.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return req.Header.Get("Idempotency-Key") != ""
}

// heldUpload is a request's body, and a copy of it once all has come within maxResentBody.
type heldUpload struct {
	// from is nil without a body.
	from io.ReadCloser
	copy atomic.Pointer[[]byte]
}

// holdUpload reads a body that is known to be short at once, as a backend may fail before it has read any. A stream cannot wait for that.
func holdUpload(req *http.Request) (*heldUpload, error) {
	u := &heldUpload{from: req.Body}
	if req.Body == nil || req.ContentLength > maxResentBody {
		return u, nil
	}
	u.from = &recordedBody{ReadCloser: req.Body, limit: maxResentBody, complete: func(body []byte) { u.copy.Store(&body) }}
	if req.ContentLength < 0 {
		return u, nil
	}
	_, err := io.Copy(io.Discard, u.from)
	return u, err
}

// whole reports whether body would give all of the upload again.
func (u *heldUpload) whole() bool { return u.from == nil || u.copy.Load() != nil }

func (u *heldUpload) body() io.ReadCloser {
	if held := u.copy.Load(); held != nil {
		return io.NopCloser(bytes.NewReader(*held))
	}
	return u.from
}
