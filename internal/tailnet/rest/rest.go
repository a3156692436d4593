// Package rest is the HTTP plumbing that control plane clients share:
// deadlines, a rate limit, retries, Retry-After, size limits and metrics.
// What a status code means is left to each client.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	defaultTimeout  = 15 * time.Second
	maxTries        = 3
	firstBackoff    = 200 * time.Millisecond
	defaultMaxReply = 1 << 20
	// slowFactor makes a Slow request's time-out two minutes by default.
	slowFactor = 8
)

// Tailscale publishes no rate limit, so the server's answers set the pace. Few
// calls are in flight at a time, which keeps a distant server well under the first.
const (
	// requestInterval makes a limit of 200 requests a second.
	requestInterval = 5 * time.Millisecond
	burst           = 50
	// carefulInterval makes one of 20 a second, for carefulTime after the server has asked for a pause.
	carefulInterval = 50 * time.Millisecond
	carefulTime     = 10 * time.Minute
)

// Options configure a Caller. The zero value works.
type Options struct {
	// HTTP sends the requests. Its redirect policy is not used.
	HTTP *http.Client
	// Scale shortens back-offs and raises the rate limit.
	Scale wait.Scale
	// Timeout bounds one request, by default to 15 seconds. A call, with its
	// waits and retries, gets twice that.
	Timeout time.Duration
	// Registerer, if set, gets the metrics. Callers may share one.
	Registerer prometheus.Registerer
}

// Caller sends requests to one control plane. It is safe for concurrent use.
type Caller struct {
	http    http.Client
	scale   wait.Scale
	timeout time.Duration
	metrics *metrics
	// usual spaces out requests, and careful does in its place while warned lasts.
	usual, careful *rate.Limiter
	hold, warned   hold
}

// New makes a Caller.
func New(o Options) (*Caller, error) {
	m, err := newMetrics(o.Registerer)
	if err != nil {
		return nil, err
	}
	c := &Caller{
		scale:   o.Scale,
		timeout: cmp.Or(o.Timeout, defaultTimeout),
		usual:   rate.NewLimiter(rate.Every(o.Scale.Of(requestInterval)), burst),
		careful: rate.NewLimiter(rate.Every(o.Scale.Of(carefulInterval)), 1),
		metrics: m,
	}
	if o.HTTP != nil {
		c.http = *o.HTTP
	}
	// Following a redirect would send credentials to wherever it points, and
	// can turn a write into a read that seems to succeed.
	c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return c, nil
}

// Request is one call to an API.
type Request struct {
	// Operation labels the metrics, so it comes from a fixed set.
	Operation string
	// Action completes "cannot ..." in messages, such as "list devices".
	Action string
	Method string
	URL    string
	Header http.Header
	Body   []byte
	// JSON, if set, is encoded and sent in place of Body.
	JSON any
	// Idempotent allows another try when the first may have taken effect.
	Idempotent bool
	// MaxReply limits the reply's body, by default to 1 MiB.
	MaxReply int64
	// Slow gives eight times the time to a request whose cost grows with the tailnet.
	Slow bool
}

// Reply is the server's last answer to a Request.
type Reply struct {
	Status int
	Body   []byte
	// RetryAfter is how long the server asked to be left alone, if it did.
	RetryAfter time.Duration
}

// CallTimeout is the longest that Do takes.
func (c *Caller) CallTimeout(req Request) time.Duration { return c.timeoutOf(req) + c.timeout }

func (c *Caller) timeoutOf(req Request) time.Duration {
	if req.Slow {
		return slowFactor * c.timeout
	}
	return c.timeout
}

// Do sends req, again if that is safe and may help. It returns a Reply
// whatever the status; its error, a *tailnet.Error, means that there is none.
func (c *Caller) Do(ctx context.Context, req Request) (Reply, error) {
	if req.JSON != nil {
		var err error
		if req.Body, err = json.Marshal(req.JSON); err != nil {
			return Reply{}, tailnet.Cannot(tailnet.Invalid, req.Action, "the request cannot be encoded: "+err.Error())
		}
	}
	ctx, cancel := context.WithTimeout(ctx, c.CallTimeout(req))
	defer cancel()
	for try := 1; ; try++ {
		if err := c.admit(ctx, req); err != nil {
			c.metrics.requests.WithLabelValues(req.Operation, resultHeld).Inc()
			return Reply{}, err
		}
		start := time.Now()
		reply, err := c.send(ctx, req)
		c.metrics.observe(req.Operation, resultOf(reply, err), time.Since(start))
		if try < maxTries && worthRetrying(req, reply, err) && wait.Sleep(ctx, c.backoff(try)) == nil {
			continue
		}
		if err != nil {
			return Reply{}, unreachable(req, err)
		}
		return reply, nil
	}
}

// admit waits for the rate limit and for a short Retry-After. During a long
// one it fails at once, so that no worker sits idle.
func (c *Caller) admit(ctx context.Context, req Request) error {
	limit := c.usual
	if c.warned.remaining() > 0 {
		limit = c.careful
	}
	if c.hold.remaining() <= maxInlineWait {
		if err := limit.Wait(ctx); err != nil {
			const why = "time ran out before its turn among the calls to the control plane; this is tried again"
			return tailnet.Cannot(tailnet.Unavailable, req.Action, why).Because(cmp.Or(ctx.Err(), err))
		}
	}
	// Another call may start or extend the hold while this one waits.
	for left := c.hold.remaining(); left > 0; left = c.hold.remaining() {
		if left > maxInlineWait || wait.Sleep(ctx, left) != nil {
			return &tailnet.Error{Kind: tailnet.Unavailable, RetryAfter: left, Message: "cannot " + req.Action + ": " + RateLimited}
		}
	}
	return nil
}

var errTooLarge = errors.New("reply too large")

func (c *Caller) send(ctx context.Context, req Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeoutOf(req))
	defer cancel()
	out, err := http.NewRequestWithContext(ctx, req.Method, req.URL, bytes.NewReader(req.Body))
	if err != nil {
		return Reply{}, err
	}
	if req.Header != nil {
		out.Header = req.Header.Clone()
	}
	if req.JSON != nil {
		out.Header.Set("Content-Type", "application/json")
	}
	out.Header.Set("Accept", "application/json")
	out.Header.Set("User-Agent", "towline")
	resp, err := c.http.Do(out)
	if err != nil {
		return Reply{}, err
	}
	defer func() { _ = resp.Body.Close() }()

	reply := Reply{Status: resp.StatusCode, RetryAfter: c.askedWait(resp)}
	c.hold.extend(reply.RetryAfter)
	if reply.Status == http.StatusTooManyRequests || reply.RetryAfter > 0 {
		c.warned.extend(c.scale.Of(carefulTime))
	}
	size := cmp.Or(req.MaxReply, defaultMaxReply)
	if reply.Body, err = io.ReadAll(io.LimitReader(resp.Body, size+1)); err != nil {
		return Reply{}, err
	}
	if int64(len(reply.Body)) > size {
		return Reply{}, errTooLarge
	}
	return reply, nil
}

// worthRetrying leaves out time-outs: retries are meant to be quick.
func worthRetrying(req Request, reply Reply, err error) bool {
	switch {
	case err != nil:
		return req.Idempotent && !isTimeout(err) && !errors.Is(err, errTooLarge)
	case reply.RetryAfter > maxInlineWait:
		return false
	case reply.Status == http.StatusTooManyRequests:
		return true // The request was turned away, so even a write had no effect.
	default:
		return req.Idempotent && reply.Status >= http.StatusInternalServerError && reply.Status != http.StatusNotImplemented
	}
}

func (c *Caller) backoff(try int) time.Duration {
	d := c.scale.Of(firstBackoff << (try - 1))
	return d/2 + rand.N(d/2+1)
}
