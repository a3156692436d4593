package l7

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// loginIdleTimeout is longer than backendIdleTimeout, as a new connection costs the caller a handshake.
	loginIdleTimeout = time.Minute
	// maxIdlePinned bounds the backend connections that one client connection keeps between requests.
	maxIdlePinned = 8
	// handshakeTimeout is how long an unfinished handshake holds up the next on its HTTP/2 connection.
	handshakeTimeout = 2 * time.Second
)

// logins has the backend connections of a client connection that has sent a
// connection-based login. The backend takes every later request on such a
// connection for that user's, so these are never shared. The zero value is ready.
type logins struct {
	// begun keeps the lock out of the way of other clients.
	begun atomic.Bool

	mu sync.Mutex
	// idle has the pinnedConn that is best to use last.
	idle   []*pinnedConn
	closed bool
	// handshake is full during one. The streams of an HTTP/2 client log in one
	// at a time, as an answer does not say which challenge it is for.
	handshake chan struct{}
}

// pinnedConn is one connection to a backend, for one client alone. It is dialled again if it breaks.
type pinnedConn struct {
	// shared is the pool that transport is a private copy of.
	shared, transport *http.Transport
	address           string
	close             context.CancelFunc

	// rule and target are those of its last request.
	rule   *rule
	target *target
	// challenged keeps the pinnedConn for the answer to its challenge.
	// unlockHandshake lets the next handshake begin.
	challenged      bool
	unlockHandshake func()
}

func newPinnedConn(shared *http.Transport, address string) *pinnedConn {
	open, cancel := context.WithCancel(context.Background())
	transport := withHTTP2(shared.Clone())
	transport.MaxConnsPerHost, transport.IdleConnTimeout = 1, loginIdleTimeout
	// The Transport itself closes only a connection that it knows to be idle.
	var detach atomic.Pointer[func() bool]
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := shared.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		stop := context.AfterFunc(open, func() { _ = c.Close() })
		if earlier := detach.Swap(&stop); earlier != nil {
			(*earlier)()
		}
		return c, nil
	}
	return &pinnedConn{shared: shared, transport: transport, address: address, close: cancel}
}

// targetFor keeps a client that logs in with the share of a rule that it had.
func (l *logins) targetFor(r *rule) *target {
	if l.begun.Load() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, challenged := range []bool{true, false} {
			for _, pinned := range slices.Backward(l.idle) {
				if pinned.rule == r && pinned.challenged == challenged {
					return pinned.target
				}
			}
		}
	}
	return r.targets.Next()
}

// take gives the best idle pinnedConn to a backend, or nil.
func (l *logins) take(b *backend, shared *http.Transport, challenged bool) *pinnedConn {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, pinned := range slices.Backward(l.idle) {
		if samePool(pinned.shared, shared) && pinned.challenged == challenged && b.usable().Has(pinned.address) {
			l.idle = slices.Delete(l.idle, i, i+1)
			return pinned
		}
	}
	return nil
}

// samePool also holds for the successor of a name's unverified pool, which callers of other names can evict.
func samePool(a, b *http.Transport) bool {
	unverified := func(c *tls.Config) bool { return c != nil && c.InsecureSkipVerify && c.VerifyConnection == nil }
	return a == b || unverified(a.TLSClientConfig) && unverified(b.TLSClientConfig) &&
		a.TLSClientConfig.ServerName == b.TLSClientConfig.ServerName && *a.Protocols == *b.Protocols
}

// put keeps a pinnedConn. One that is not logged in is the last to be used, and the first to be closed.
func (l *logins) put(pinned *pinnedConn, useful bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		pinned.close()
	case useful:
		l.idle = append(l.idle, pinned)
	default:
		l.idle = slices.Insert(l.idle, 0, pinned)
	}
	if len(l.idle) > maxIdlePinned {
		l.idle[0].close()
		l.idle = slices.Delete(l.idle, 0, 1)
	}
}

// close closes the pinned connections that are idle, and those that become so.
func (l *logins) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, pinned := range l.idle {
		pinned.close()
	}
	l.idle, l.closed = nil, true
}

// lockHandshake waits until no other handshake is under way. end may be called more than once.
func (l *logins) lockHandshake(ctx context.Context) (end func(), err error) {
	l.mu.Lock()
	if l.handshake == nil {
		l.handshake = make(chan struct{}, 1)
	}
	l.mu.Unlock()
	select {
	case l.handshake <- struct{}{}:
		end = sync.OnceFunc(func() { <-l.handshake })
		time.AfterFunc(handshakeTimeout, end)
		return end, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// loginTrip sends one request over a pinnedConn of its client's.
type loginTrip struct {
	*exchange
	shared          *http.Transport
	unlockHandshake func()
}

// roundTripAlone is backend.roundTrip for a client that has begun a login.
func (x *exchange) roundTripAlone(req *http.Request, step loginStep) (resp *http.Response, err error) {
	l, b := &x.conn.logins, x.target.backend
	l.begun.Store(true)
	shared, scheme := b.loginTransport(req)
	trip := &loginTrip{exchange: x, shared: shared, unlockHandshake: func() {}}
	if step == opensHandshake && x.in.ProtoMajor == 2 {
		if trip.unlockHandshake, err = l.lockHandshake(req.Context()); err != nil {
			return nil, err
		}
		defer func() {
			if err != nil {
				trip.unlockHandshake()
			}
		}()
	}
	if pinned := trip.idlePinned(step); pinned != nil {
		if resp, err = trip.send(pinned, addressed(req.Context(), req, scheme, pinned.address)); !isDialError(err) {
			return resp, err
		}
	}
	return b.tryAddresses(req, x.conn.arrival.Source.Addr(), trip, scheme)
}

func (t *loginTrip) idlePinned(step loginStep) *pinnedConn {
	if step == answersChallenge {
		if pinned := t.conn.logins.take(t.target.backend, t.shared, true); pinned != nil {
			pinned.unlockHandshake()
			return pinned
		}
	}
	return t.conn.logins.take(t.target.backend, t.shared, false)
}

// RoundTrip sends the request over a new pinnedConn.
func (t *loginTrip) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.send(newPinnedConn(t.shared, req.URL.Host), req)
}

func (t *loginTrip) send(pinned *pinnedConn, req *http.Request) (*http.Response, error) {
	resp, err := pinned.transport.RoundTrip(req)
	if err != nil {
		pinned.close()
		return nil, err
	}
	l, multiplexed := &t.conn.logins, t.in.ProtoMajor == 2
	pinned.rule, pinned.target, pinned.unlockHandshake = t.rule, t.target, t.unlockHandshake
	pinned.challenged = multiplexed && isChallenge(resp)
	if !pinned.challenged {
		t.unlockHandshake()
	}
	if pinned.challenged || !multiplexed {
		// The pinnedConn's next request is known to follow this one, and may come before the body has been passed on.
		l.put(pinned, true)
	} else {
		resp.Body = &pinnedBody{resp.Body, sync.OnceFunc(func() { l.put(pinned, resp.StatusCode != http.StatusUnauthorized) })}
	}
	return resp, nil
}

// pinnedBody is an answer that frees its pinnedConn when it has been read or closed.
type pinnedBody struct {
	io.ReadCloser
	free func()
}

func (b *pinnedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.free()
	}
	return n, err
}

func (b *pinnedBody) Close() error {
	defer b.free()
	return b.ReadCloser.Close()
}
