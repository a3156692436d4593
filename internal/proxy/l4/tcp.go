package l4

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/towline-k8s/towline/internal/proxy/tcp"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
)

const (
	// handshakeTimeout is how long a backend connection waits for its client.
	handshakeTimeout = 30 * time.Second
	// lastWordsTimeout is how long one side has to read what the other sent before it failed.
	lastWordsTimeout = 5 * time.Second
)

var errAbandoned = errors.New("the client did not finish its handshake")

// OpenTCP dials the far side of a connection that is not yet accepted, so that
// a closed port can be refused as one. The caller passes the accepted
// connection to serve, which relays until it ends and closes it. If serve is
// never called, the far side is closed after a while.
func (r *Relay) OpenTCP(source, destination netip.AddrPort) (serve func(net.Conn), err error) {
	return r.OpenTCPWith(Flow{Network: TCP, Source: source, Destination: destination}, r.admit)
}

// OpenTCPWith is OpenTCP for a client that is told how the dial went before anything is relayed.
func (r *Relay) OpenTCPWith(flow Flow, admit AdmitFunc) (serve func(net.Conn), err error) {
	far, err := r.open(flow, admit)
	if err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(far.ctx, handshakeTimeout)
	claim := context.AfterFunc(waiting, func() {
		Reset(far.Conn)
		far.finish(Result{Err: errAbandoned})
	})
	return func(client net.Conn) {
		claimed := claim()
		cancel()
		if !claimed {
			Reset(client)
			return
		}
		far.finish(r.join(far.ctx, client, far.Conn))
	}, nil
}

// ServeTCP relays an accepted connection until it ends, and closes it. The
// client is reset if the far side cannot be reached.
func (r *Relay) ServeTCP(client net.Conn, source, destination netip.AddrPort) {
	r.ServeTCPWith(client, Flow{Network: TCP, Source: source, Destination: destination}, r.admit)
}

// ServeTCPWith is ServeTCP for a connection whose far side depends on what it has sent.
func (r *Relay) ServeTCPWith(client net.Conn, flow Flow, admit AdmitFunc) {
	far, err := r.open(flow, admit)
	if err != nil {
		Reset(client)
		return
	}
	far.finish(r.join(far.ctx, client, far.Conn))
}

// join copies both ways until both have ended. A failure on one side resets
// the other, so that a cut-off stream never looks complete.
func (r *Relay) join(ctx context.Context, client, backend net.Conn) Result {
	bytes := r.meter.Bytes(TCP)
	var (
		result Result
		once   sync.Once
	)
	settle := func(err error) {
		once.Do(func() {
			result.Err = err
			if err != nil {
				Reset(client)
				Reset(backend)
				return
			}
			_, _ = client.Close(), backend.Close()
		})
	}
	defer context.AfterFunc(ctx, func() { settle(context.Cause(ctx)) })()

	var (
		upErr, downErr error
		up             sync.WaitGroup
	)
	up.Go(func() { result.Sent, upErr = r.pipe(backend, client, &bytes.Sent, settle) })
	result.Received, downErr = r.pipe(client, backend, &bytes.Received, settle)
	up.Wait()
	settle(cmp.Or(upErr, downErr))
	return result
}

// pipe copies one direction and passes its end on as a half-close.
//
// A failed write only stops this direction: what dst sent before it went away
// (an early HTTP error, say) must still be delivered, and the other direction
// ends by itself once it has read that.
func (r *Relay) pipe(dst, src net.Conn, count *atomic.Int64, fail func(error)) (total int64, err error) {
	move, release := newMover(dst, src, r.engine.options.Disabled)
	defer release()
	for {
		n, readErr, err := move()
		total += n
		count.Add(n)
		switch {
		case err != nil:
			_ = src.SetWriteDeadline(time.Now().Add(lastWordsTimeout))
			return total, err
		case errors.Is(readErr, io.EOF):
			return total, CloseWrite(dst)
		case readErr != nil:
			fail(readErr)
			return total, readErr
		}
	}
}

// CloseWrite ends one direction, or both for a connection that cannot.
func CloseWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// Reset closes a TCP connection so that its peer sees an error, not an end.
// It looks under wrappers such as TLS, whose own Close would announce a clean end.
func Reset(conn net.Conn) {
	if wrapper, ok := conn.(interface{ NetConn() net.Conn }); ok {
		Reset(wrapper.NetConn())
		return
	}
	switch conn := conn.(type) {
	case *net.TCPConn:
		_ = conn.SetLinger(0)
	case *tcp.Conn:
		conn.Abort()
	default:
		tsinternal.Abort(conn)
	}
	_ = conn.Close()
}
