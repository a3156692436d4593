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
	dial     DialFunc
	meter    Meter
	tcp, udp quota

	// ctx ends with Close, and takes every flow with it.
	ctx    context.Context
	cancel context.CancelFunc

	mu    sync.Mutex
	flows map[*udpFlow]struct{}
}

// Relay returns a Relay that opens the far side of each flow with dial.
func (e *Engine) Relay(exposure string, dial DialFunc) *Relay {
	r := &Relay{engine: e, exposure: exposure, dial: dial, meter: e.options.Meter(exposure), flows: map[*udpFlow]struct{}{}}
	r.tcp.limit, r.udp.limit = int64(e.options.Exposure.TCP), int64(e.options.Exposure.UDP)
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// Close ends every open flow and refuses new ones.
func (r *Relay) Close() { r.cancel() }

// open admits a flow and dials its far side. The caller must call finish, once.
func (r *Relay) open(f Flow, dial DialFunc) (backend net.Conn, finish func(Result), err error) {
	done := r.engine.options.Observer(r.exposure, f)
	release, err := r.admit(f.Network)
	if err != nil {
		r.meter.Refused(f.Network)
		done(Result{Err: err})
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(r.ctx, dialTimeout)
	defer cancel()
	began := time.Now()
	if backend, err = dial(ctx, f); err != nil {
		release()
		r.meter.Refused(f.Network)
		done(Result{Err: err})
		return nil, nil, err
	}
	address := AddrPort(backend.RemoteAddr())
	closed := r.meter.Opened(f, address, time.Since(began))
	return backend, func(result Result) {
		closed()
		release()
		result.Backend = address
		done(result)
	}, nil
}

func (r *Relay) admit(network Network) (release func(), err error) {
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
