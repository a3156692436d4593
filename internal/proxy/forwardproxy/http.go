package forwardproxy

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"github.com/towline-k8s/towline/internal/proxy/l4"
)

const (
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// maxIdleTargets is how many connections to targets one client's connection keeps for its next requests.
	maxIdleTargets = 4
)

var httpStatuses = map[failure]int{
	notAllowed: http.StatusForbidden, overLimit: http.StatusServiceUnavailable, timedOut: http.StatusGatewayTimeout,
	portClosed: http.StatusBadGateway, unreachable: http.StatusBadGateway,
}

// unlogged takes net/http's complaints, each of which is about one client and may quote it.
var unlogged = slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug)

// serveHTTP is given what has been read of the first request. Connections to targets belong
// to the client's connection, so that no request travels on one that was judged for another Pod.
func (c *client) serveHTTP(read []byte) {
	_ = c.conn.SetDeadline(time.Time{})
	transport := &http.Transport{DialContext: c.dial, DisableCompression: true,
		MaxIdleConns: maxIdleTargets, IdleConnTimeout: idleTimeout, MaxResponseHeaderBytes: http.DefaultMaxHeaderBytes}
	defer transport.CloseIdleConnections()
	plain := &httputil.ReverseProxy{Rewrite: keepRequest, Transport: transport, FlushInterval: -1, ErrorLog: unlogged,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { refuse(w, err) }}

	conn := &httpConn{Conn: c.conn, unread: read, closed: make(chan struct{})}
	server := &http.Server{ReadHeaderTimeout: requestTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: unlogged, Protocols: new(http.Protocols), DisableGeneralOptionsHandler: true}
	server.Protocols.SetHTTP1(true)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodConnect:
			c.tunnel(w, r)
		case r.URL.Scheme == "http" && r.URL.Host != "":
			_ = http.NewResponseController(w).EnableFullDuplex()
			w.Header()["Content-Type"] = nil // The server would guess one.
			plain.ServeHTTP(w, r)
		default:
			http.Error(w, "this is a proxy: ask it for a whole http:// URL, or use CONNECT or SOCKS5", http.StatusBadRequest)
		}
	})
	_ = server.Serve(&onlyConn{conn: conn, addr: conn.LocalAddr()})
	<-conn.closed
}

// keepRequest puts back what ReverseProxy drops or mends for the sake of a backend that trusts it.
func keepRequest(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, sent := r.In.Header[name]; sent {
			r.Out.Header[name] = values
		}
	}
}

func (c *client) dial(_ context.Context, _, address string) (net.Conn, error) {
	target, err := ParseTarget(address)
	if err != nil {
		return nil, err
	}
	return c.relay.DialTCP(c.flowTo(target), c.admit(target))
}

func refuse(w http.ResponseWriter, err error) {
	http.Error(w, "towline: "+err.Error(), httpStatuses[classify(err)])
}

func (c *client) tunnel(w http.ResponseWriter, r *http.Request) {
	// What follows a refused CONNECT may be meant for the target, and is no request.
	w.Header().Set("Connection", "close")
	target, err := ParseTarget(r.URL.Host)
	if err != nil {
		http.Error(w, "CONNECT takes a host and a port", http.StatusBadRequest)
		return
	}
	relay, err := c.relay.OpenTCPWith(c.flowTo(target), c.admit(target))
	if err != nil {
		refuse(w, err)
		return
	}
	hijacked, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return // The far side closes by itself.
	}
	defer hijacked.Close()
	_, _ = io.WriteString(c.conn, "HTTP/1.1 200 Connection established\r\n\r\n")
	// The relay is fastest on the socket itself, which will do unless the client has sent something early.
	conn := c.conn
	if early, _ := buffered.Peek(buffered.Reader.Buffered()); len(early) > 0 {
		conn = &httpConn{Conn: c.conn, unread: early, closed: make(chan struct{})}
	}
	relay(conn)
}

// httpConn is a connection of which some bytes have been read too soon.
type httpConn struct {
	net.Conn
	unread  []byte
	closing sync.Once
	closed  chan struct{}
}

func (c *httpConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *httpConn) Close() error {
	defer c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// CloseWrite passes a half-close on, which embedding would hide.
func (c *httpConn) CloseWrite() error { return l4.CloseWrite(c.Conn) }

// NetConn is for l4.Reset.
func (c *httpConn) NetConn() net.Conn { return c.Conn }

// onlyConn is a listener with one connection. A server goes on with that after its Serve has returned.
type onlyConn struct {
	conn net.Conn
	addr net.Addr
}

func (l *onlyConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, errors.New("there is no other connection")
	}
	return conn, nil
}

func (l *onlyConn) Close() error   { return nil }
func (l *onlyConn) Addr() net.Addr { return l.addr }
