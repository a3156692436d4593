package l7

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// drainGrace is how long a draining connection may stay idle. A busy client
// sends its next request sooner, and is told to leave in the answer; closing
// at once would race with that request.
const drainGrace = 500 * time.Millisecond

// conn is a client's connection, below TLS.
type conn struct {
	net.Conn
	site     *Site
	arrival  Arrival
	identity identityCache
	logins   logins
	uploads  uploads
	// serverName is the one in the TLS handshake, which ends before any request.
	// A request's own TLS state will not do: HTTP/2 omits it for the scheme http.
	serverName  string
	certificate clientCertificate

	// lingers is set while an HTTP/1 request has been answered before the end of its upload.
	lingers   atomic.Bool
	closeOnce sync.Once
	closed    chan struct{}

	mu        sync.Mutex
	idle      bool
	idleTimer *time.Timer
}

func newConn(site *Site, raw net.Conn, arrival Arrival) *conn {
	if remote := raw.RemoteAddr(); !arrival.Source.IsValid() && remote != nil {
		// A connection that is not IP has no source, and so no identity.
		arrival.Source, _ = netip.ParseAddrPort(remote.String())
	}
	if arrival.Port == 0 {
		if arrival.Port = httpPort; arrival.TLS {
			arrival.Port = httpsPort
		}
	}
	arrival.Source = netip.AddrPortFrom(arrival.Source.Addr().Unmap(), arrival.Source.Port())
	if accepted := site.proxy.accepted; accepted != nil {
		raw = accepted(site.name, raw, Caller{Origin: arrival.Origin, Source: arrival.Source})
	}
	c := &conn{Conn: raw, site: site, arrival: arrival, closed: make(chan struct{})}
	c.uploads.budget, c.uploads.heldByAll, c.uploads.progress = site.proxy.budget, &site.proxy.uploadsHeld, make(chan struct{}, 1)
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	c.uploads.awaitRoom(c.closed)
	n, err := c.Conn.Read(p)
	c.uploads.received(n)
	return n, err
}

// Close is for the server, and may take as long as lingerTimeout.
func (c *conn) Close() error {
	if c.lingers.Swap(false) {
		c.linger()
	}
	return c.closeNow()
}

// closeNow is the one place that learns of a connection's end, upgraded or not.
func (c *conn) closeNow() error {
	err := net.ErrClosed
	c.closeOnce.Do(func() {
		err = c.Conn.Close()
		c.logins.close()
		c.site.proxy.forget(c)
		close(c.closed)
	})
	return err
}

// CloseWrite passes a half-close on, which embedding would hide.
func (c *conn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (c *conn) abort() { _ = c.closeNow() }

func (c *conn) setIdle(idle bool) {
	c.lingers.Store(false)
	c.mu.Lock()
	c.idle = idle
	if c.idleTimer != nil {
		c.idleTimer.Stop()
		c.idleTimer = nil
	}
	c.mu.Unlock()
	c.closeWhenIdle()
}

// closeWhenIdle starts the grace of an idle connection whose Site drains.
func (c *conn) closeWhenIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.idle || c.idleTimer != nil || !c.site.draining() {
		return
	}
	c.idleTimer = time.AfterFunc(drainGrace, func() {
		c.mu.Lock()
		expired := c.idle && c.site.draining()
		c.idleTimer = nil
		c.mu.Unlock()
		if expired {
			c.abort()
		}
	})
}

// awaitClosed waits for conns to end, and closes those that outlast ctx.
func awaitClosed(ctx context.Context, conns []*conn) error {
	var err error
	for _, c := range conns {
		select {
		case <-c.closed:
		case <-ctx.Done():
			err = ctx.Err()
			c.abort()
		}
	}
	return err
}

type connKey struct{}

// unwrap finds our connection in one that the server got from the feed.
func unwrap(served net.Conn) (*conn, bool) {
	if encrypted, ok := served.(*tls.Conn); ok {
		served = encrypted.NetConn()
	}
	c, ok := served.(*conn)
	return c, ok
}

func withConn(ctx context.Context, served net.Conn) context.Context {
	c, _ := unwrap(served)
	return context.WithValue(ctx, connKey{}, c)
}

func trackState(served net.Conn, state http.ConnState) {
	if c, ok := unwrap(served); ok {
		c.setIdle(state == http.StateIdle)
	}
}

// feed supplies the server with connections that were accepted elsewhere.
type feed struct {
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func newFeed() *feed {
	return &feed{conns: make(chan net.Conn), closed: make(chan struct{})}
}

// offer reports whether the server took the connection.
func (l *feed) offer(c net.Conn) bool {
	select {
	case l.conns <- c:
		return true
	case <-l.closed:
		return false
	}
}

func (l *feed) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *feed) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

func (l *feed) Addr() net.Addr { return &net.TCPAddr{} }
