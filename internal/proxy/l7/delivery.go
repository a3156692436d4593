package l7

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http/httptrace"
	"sync/atomic"
)

// delivery finds out whether a request crossed the backend's close of its connection.
// The backend's FIN then acknowledges none of it, so the backend cannot have read it.
type delivery struct {
	conn *meteredConn
	// start is how much had been written to conn before the request.
	start uint64
}

func (d *delivery) begin(got httptrace.GotConnInfo) {
	if encrypted, ok := got.Conn.(*tls.Conn); ok {
		got.Conn = encrypted.NetConn()
	}
	if d.conn, _ = got.Conn.(*meteredConn); d.conn != nil {
		d.start = d.conn.written.Load()
		d.conn.requestStart.Store(d.start)
	}
}

// crossedClose takes the error with which the request failed.
func (d *delivery) crossedClose(err error) bool {
	c := d.conn
	if c == nil || c.broken.Load() || !c.peerClosed.Load() && !isOrderlyClose(err) {
		return false
	}
	// The SYN counts as a byte. A kernel that keeps no count gives 0, which matches no request.
	return c.acknowledged.Load() == d.start+1
}

// meteredConn is a connection of an http.Transport that notes how it ends.
type meteredConn struct {
	net.Conn
	written atomic.Uint64
	// requestStart is what written was when the last delivery began.
	requestStart atomic.Uint64
	readEnded    atomic.Bool
	// acknowledged is the kernel's count when Close was called.
	acknowledged atomic.Uint64
	// peerClosed is set by a FIN. broken is set by a reset or a timeout, which leave open what the backend has read.
	peerClosed, broken atomic.Bool
}

func metered(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &meteredConn{Conn: c}, nil
	}
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.note(err); err != nil {
		c.readEnded.Store(true)
	}
	return n, err
}

func (c *meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.written.Add(uint64(n))
	if c.note(err); c.mayHoldAnswer(err) {
		return len(p), nil
	}
	return n, err
}

func (c *meteredConn) note(err error) {
	switch {
	case err == nil, errors.Is(err, net.ErrClosed):
	case isOrderlyClose(err):
		c.peerClosed.Store(true)
	default:
		c.broken.Store(true)
	}
}

func (c *meteredConn) Close() error {
	c.acknowledged.CompareAndSwap(0, bytesAcknowledged(c.Conn))
	return c.Conn.Close()
}

// CloseWrite passes on the half-close of an upgraded connection, which embedding would hide.
func (c *meteredConn) CloseWrite() error { return closeWrite(c.Conn) }
