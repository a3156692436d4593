package l4

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/towline-k8s/towline/internal/proxy/reach"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
)

const (
	dnsPort = 53
	// evictionSample is how many flows are compared to find a quiet one.
	evictionSample = 16
)

// started anchors flows' activity times to the monotonic clock.
var started = time.Now()

// udpFlow is one client's conversation with one backend.
type udpFlow struct {
	Flow
	backend net.Conn
	address netip.AddrPort

	active         atomic.Int64 // a time.Duration since started
	sent, received atomic.Int64
	// all counts for every UDP flow of the Relay.
	all      *Bytes
	attempts attempts

	ending sync.Once
	onEnd  func(error)
}

func (f *udpFlow) end(err error) { f.ending.Do(func() { f.onEnd(err) }) }

func (f *udpFlow) touch() { f.active.Store(int64(time.Since(started))) }

func (f *udpFlow) silence() time.Duration {
	return time.Since(started) - time.Duration(f.active.Load())
}

// send passes a datagram to the backend. As on any network, one that cannot
// be delivered is dropped.
func (f *udpFlow) send(datagram []byte) {
	f.touch()
	n, err := f.backend.Write(datagram)
	f.sent.Add(int64(n))
	f.all.Sent.Add(int64(n))
	if errors.Is(err, syscall.ECONNREFUSED) {
		f.end(err)
	}
}

// relayReplies runs until the flow ends. An error from the backend, such as
// "port unreachable", ends it, so that the next datagram may pick another.
func (f *udpFlow) relayReplies(reply func([]byte) (int, error), disabled tsinternal.Disabled) {
	in := newReader(f.backend, disabled)
	defer in.release()
	for first := true; ; first = false {
		buf, n, err := in.read()
		if err != nil {
			recycle(buf)
			f.end(err)
			return
		}
		if f.touch(); first {
			f.attempts.reached()
		}
		n, _ = reply(buf[:n])
		f.received.Add(int64(n))
		f.all.Received.Add(int64(n))
		recycle(buf)
	}
}

// openUDP starts a flow. ended is called once, from any goroutine, at its end.
func (r *Relay) openUDP(flow Flow, admit AdmitFunc, reply func([]byte) (int, error), ended func()) (*udpFlow, error) {
	far, err := r.open(flow, admit)
	if err != nil {
		return nil, err
	}
	f := &udpFlow{Flow: flow, backend: far.Conn, address: AddrPort(far.RemoteAddr()), all: r.meter.Bytes(UDP)}
	f.touch()
	f.attempts = r.attempts(flow, f.address)
	f.onEnd = func(err error) {
		if reach.Refused(err) {
			f.attempts.refused()
		}
		r.mu.Lock()
		delete(r.flows, f)
		r.mu.Unlock()
		ended()
		_ = far.Close()
		far.finish(Result{Sent: f.sent.Load(), Received: f.received.Load(), Err: err})
	}
	r.mu.Lock()
	r.flows[f] = struct{}{}
	r.mu.Unlock()
	context.AfterFunc(far.ctx, func() { f.end(context.Cause(far.ctx)) })
	r.expire(far.ctx, f)
	go f.relayReplies(reply, r.engine.options.Disabled)
	return f, nil
}

// expire ends f if it has been silent for too long, or else looks again when it could be.
func (r *Relay) expire(ctx context.Context, f *udpFlow) {
	limit := r.engine.options.UDPIdle
	if f.Destination.Port() == dnsPort || f.address.Port() == dnsPort {
		limit /= 4
	}
	left := limit - f.silence()
	if left <= 0 {
		f.end(nil)
		return
	}
	due, cancel := context.WithTimeout(ctx, left)
	context.AfterFunc(due, func() {
		cancel()
		if ctx.Err() == nil {
			r.expire(ctx, f)
		}
	})
}

// evictUDP ends the quietest of a few flows, and reports whether there was any.
func (r *Relay) evictUDP() bool {
	var quietest *udpFlow
	seen := 0
	r.mu.Lock()
	for f := range r.flows {
		if quietest == nil || f.active.Load() < quietest.active.Load() {
			quietest = f
		}
		if seen++; seen == evictionSample {
			break
		}
	}
	r.mu.Unlock()
	if quietest != nil {
		quietest.end(ErrLimit)
	}
	return quietest != nil
}

// EndUDP ends the UDP flows whose backend is stale. UDP has no close, so a
// busy flow would otherwise go to an old address for ever. The client's next
// datagram starts a new flow.
func (r *Relay) EndUDP(stale func(flow Flow, backend netip.AddrPort) bool) {
	var doomed []*udpFlow
	r.mu.Lock()
	for f := range r.flows {
		if stale(f.Flow, f.address) {
			doomed = append(doomed, f)
		}
	}
	r.mu.Unlock()
	for _, f := range doomed {
		f.end(nil)
	}
}

// ServeUDP relays one flow, given as a connection that carries only that
// flow's datagrams. It returns when the flow ends, and closes the connection.
func (r *Relay) ServeUDP(client net.Conn, source, destination netip.AddrPort) {
	f, err := r.openUDP(Flow{Network: UDP, Source: source, Destination: destination}, r.admit, client.Write, func() { _ = client.Close() })
	if err != nil {
		_ = client.Close()
		return
	}
	in := newReader(client, r.engine.options.Disabled)
	defer in.release()
	for {
		buf, n, err := in.read()
		if err != nil {
			recycle(buf)
			f.end(err)
			return
		}
		f.send(buf[:n])
		recycle(buf)
	}
}
