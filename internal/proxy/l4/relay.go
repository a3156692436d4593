package l4

import (
	"context"
	"net"
	"sync"
	"time"
)

// Relay carries the flows of one Exposure, within that Exposure's limits.
// Its methods are safe for concurrent use.
type Relay struct {
	engine   *Engine
	exposure string
	admit    AdmitFunc
	meter    Meter
	backends Backends
	tcp, udp quota

	// ctx ends with Close, and takes every flow with it.
	ctx    context.Context
	cancel context.CancelCauseFunc

	admissions admissions

	mu    sync.Mutex
	flows map[*udpFlow]struct{}
}

// Relay returns a Relay that admits every caller, and opens the far side of each flow with dial.
func (e *Engine) Relay(exposure string, dial DialFunc) *Relay {
	return e.GuardedRelay(exposure, func(Flow) (DialFunc, error) { return dial, nil })
}

// GuardedRelay returns a Relay that asks admit about each flow.
func (e *Engine) GuardedRelay(exposure string, admit AdmitFunc) *Relay {
	r := &Relay{engine: e, exposure: exposure, admit: admit, meter: e.options.Meter(exposure), flows: map[*udpFlow]struct{}{}}
	r.backends = e.directBackends()
	r.tcp.limit, r.udp.limit = int64(e.options.Exposure.TCP), int64(e.options.Exposure.UDP)
	r.admissions.period, r.admissions.open = e.options.Scale.Of(recheckPeriod), map[*admission]struct{}{}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	return r
}

// Close ends every open flow and refuses new ones.
func (r *Relay) Close() { r.cancel(ErrClosed) }

// farSide is the backend's end of an open flow.
type farSide struct {
	net.Conn
	// ctx ends when the flow must, with the reason as its cause.
	ctx context.Context
	// finish must be called, once.
	finish func(Result)
}

// open admits a flow and dials its far side.
func (r *Relay) open(f Flow, admit AdmitFunc) (farSide, error) {
	done := r.engine.options.Observer(r.exposure, f)
	ctx, cancel := context.WithCancelCause(r.ctx)
	// This comes before the check, so that a new guard either finds the flow or is seen by it.
	forget := r.admissions.add(&admission{flow: f, admit: admit, end: cancel})
	end := func(result Result) {
		forget()
		cancel(nil)
		done(result)
	}
	began := time.Now()
	backend, release, err := r.connect(ctx, f, admit)
	if err != nil {
		r.meter.Refused(f.Network)
		end(Result{Err: err})
		return farSide{}, err
	}
	address := AddrPort(backend.RemoteAddr())
	closed := r.meter.Opened(f, address, time.Since(began))
	return farSide{backend, ctx, func(result Result) {
		closed()
		release()
		result.Backend = address
		end(result)
	}}, nil
}

// connect judges the caller before the limits, so that a refused one displaces nobody's UDP flow.
func (r *Relay) connect(ctx context.Context, f Flow, admit AdmitFunc) (backend net.Conn, release func(), err error) {
	dial, err := admit(f)
	if err != nil {
		return nil, nil, err
	}
	if release, err = r.reserve(f.Network); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if backend, err = dial(ctx, f); err != nil {
		release()
		return nil, nil, err
	}
	return backend, release, nil
}

// reserve makes room for a flow within the limits.
func (r *Relay) reserve(network Network) (release func(), err error) {
	if r.ctx.Err() != nil {
		return nil, ErrClosed
	}
	own, shared := &r.tcp, &r.engine.tcp
	if network == UDP {
		own, shared = &r.udp, &r.engine.udp
	}
	for {
		if own.take() {
			if shared.takeFor(own) {
				return func() { own.give(); shared.give() }, nil
			}
			own.give()
		}
		if network != UDP || !r.evictUDP() {
			return nil, ErrLimit
		}
	}
}
