package apiserver

import (
	"context"
	"net"
	"sync/atomic"
)

// link follows the connection to a recorder. The library learns that it broke
// only at the next write or after half a minute, and that write is lost.
type link struct {
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
	newest atomic.Pointer[watchedConn]
}

func (l *link) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := l.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	watched := &watchedConn{Conn: conn}
	watched.open, watched.broke = context.WithCancel(context.Background())
	l.newest.Store(watched)
	return watched, nil
}

// onBreak calls f when the newest connection ends. Those before it were failed tries.
func (l *link) onBreak(f func()) (stop func() bool) {
	return context.AfterFunc(l.newest.Load().open, f)
}

type watchedConn struct {
	net.Conn
	open  context.Context
	broke context.CancelFunc
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		c.broke()
	}
	return n, err
}
