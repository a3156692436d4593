package l4

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// DialTCP opens the far side of a flow for a caller that speaks to it by itself. The connection
// is counted and limited like a relayed one, and is reset when a guard or Close ends the flow.
func (r *Relay) DialTCP(flow Flow, admit AdmitFunc) (net.Conn, error) {
	far, err := r.open(flow, admit)
	if err != nil {
		return nil, err
	}
	c := &dialedConn{farSide: far, all: r.meter.Bytes(TCP)}
	context.AfterFunc(far.ctx, func() { c.end(context.Cause(far.ctx)) })
	return c, nil
}

type dialedConn struct {
	farSide
	sent, received atomic.Int64
	// all counts for every TCP flow of the Relay.
	all    *Bytes
	ending sync.Once
}

func (c *dialedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	c.all.Received.Add(int64(n))
	return n, err
}

func (c *dialedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.sent.Add(int64(n))
	c.all.Sent.Add(int64(n))
	return n, err
}

func (c *dialedConn) Close() error {
	c.end(nil)
	return nil
}

func (c *dialedConn) end(err error) {
	c.ending.Do(func() {
		if err != nil {
			Reset(c.Conn)
		}
		_ = c.Conn.Close()
		c.finish(Result{Sent: c.sent.Load(), Received: c.received.Load(), Err: err})
	})
}
