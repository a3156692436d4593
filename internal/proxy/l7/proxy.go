// Package l7 is the HTTP reverse proxy. One Proxy serves every Site of a
// device with one server and one set of backend pools. It listens on nothing:
// the caller accepts connections and hands each to its Site.
package l7

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	stdlog "log"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/towline-k8s/towline/internal/proxy/reach"
)

// Limits on clients. None applies to a body unless its route says so, so uploads,
// downloads and streams last as long as their two ends like.
const (
	// MaxHeaderBytes bounds a request's line and headers.
	MaxHeaderBytes = 128 << 10
	// HeaderTimeout bounds a TLS handshake, and then each request's headers.
	HeaderTimeout = 15 * time.Second
	// IdleTimeout bounds the time that a connection carries no request.
	IdleTimeout = 5 * time.Minute
	// MaxStreams bounds the requests in flight on one HTTP/2 connection.
	MaxStreams = 250
	// UploadWindow bounds what one HTTP/2 request may send ahead of its backend. It covers 220 Mbit/s at a round trip of 150 ms.
	UploadWindow = 4<<20 - 1
	// connectionWindow bounds that for all of a connection's requests, and leaves room beside three stalled uploads.
	// net/http documents 4 MiB as the most, but takes more.
	connectionWindow = 4 * UploadWindow
)

// Options configure a Proxy.
type Options struct {
	Log logr.Logger
	// Dial opens every connection to a backend or a mirror, and decides which
	// addresses those may have. Without it none is reached.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// EndpointsCurrent reports whether the lists of endpoints are being kept up to date. While they
	// are not, requests go to cluster IPs. It must not block. Without it they count as current.
	EndpointsCurrent func() bool
	// Budget, if set, bounds the uploads that HTTP/2 connections hold for their backends.
	Budget Budget
	// TransportOnly sends every request through http.Transport, and none on its own goroutine.
	TransportOnly bool
	// Reach is told how requests fare at their backends. It may be nil.
	Reach *reach.Monitor
	// Observe is called after each request, on its goroutine.
	Observe func(Record)
	// Accepted may wrap each client connection, below TLS. Its result is closed once.
	Accepted func(site string, raw net.Conn, caller Caller) net.Conn

	// These replace HeaderTimeout, IdleTimeout and defaultLimits in this package's tests.
	headerTimeout, idleTimeout time.Duration
	limits                     connLimits
}

// Record describes a finished request.
type Record struct {
	Site   string
	Caller Caller
	Method string
	Host   string
	// Path is as the client sent it, without the query.
	Path string
	// Service is the backend's name, or "" if no route matched.
	Service string
	// Status is StatusClientClosed if the client left before the answer.
	Status   int
	Duration time.Duration
	// BytesIn and BytesOut count bodies, not what follows an upgrade.
	BytesIn, BytesOut int64
	// Err is why the backend gave no answer.
	Err error
}

// StatusClientClosed is a Record's status when nobody was left to answer.
const StatusClientClosed = 499

// Proxy serves Sites. It is safe for concurrent use.
type Proxy struct {
	log        logr.Logger
	observe    func(Record)
	reach      *reach.Monitor
	accepted   func(string, net.Conn, Caller) net.Conn
	server     *http.Server
	errorLog   *stdlog.Logger
	feed       *feed
	transports *transports
	budget     Budget
	// uploadsHeld is what the uploads of all connections have charged to budget.
	uploadsHeld atomic.Int64

	// running ends with Shutdown, and takes the work that no request waits for with it.
	running context.Context
	stop    context.CancelFunc

	draining atomic.Bool
	// epoch counts changes of the tailnet, to date the cached identities.
	epoch atomic.Uint64

	mu        sync.Mutex
	conns     map[*Site]map[*conn]struct{}
	occupancy occupancy
}

// New starts a Proxy, which runs until Shutdown.
func New(opts Options) *Proxy {
	p := &Proxy{
		log:        opts.Log,
		observe:    opts.Observe,
		reach:      opts.Reach,
		accepted:   opts.Accepted,
		errorLog:   stdlog.New(logWriter{opts.Log}, "", 0),
		budget:     opts.Budget,
		feed:       newFeed(),
		transports: newTransports(opts.Dial),
		conns:      map[*Site]map[*conn]struct{}{},
		occupancy:  occupancy{limits: cmp.Or(opts.limits, defaultLimits), visitors: map[visitor]int{}},
	}
	p.transports.transportOnly = opts.TransportOnly
	p.transports.endpointsCurrent = opts.EndpointsCurrent
	p.running, p.stop = context.WithCancel(context.Background())
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	http2 := &http.HTTP2Config{
		MaxConcurrentStreams: MaxStreams, MaxReceiveBufferPerConnection: connectionWindow, MaxReceiveBufferPerStream: UploadWindow,
	}
	p.server = &http.Server{
		Handler:           http.HandlerFunc(p.serveHTTP),
		Protocols:         &protocols,
		HTTP2:             http2,
		MaxHeaderBytes:    MaxHeaderBytes,
		ReadHeaderTimeout: cmp.Or(opts.headerTimeout, HeaderTimeout),
		IdleTimeout:       cmp.Or(opts.idleTimeout, IdleTimeout),
		ErrorLog:          p.errorLog,
		ConnContext:       withConn,
		ConnState:         trackState,
	}
	go func() {
		if err := p.server.Serve(p.feed); !errors.Is(err, http.ErrServerClosed) {
			p.log.Error(err, "HTTP server stopped")
		}
	}()
	return p
}

// TailnetChanged makes every open connection look its caller up again before
// its next request. It is cheap.
func (p *Proxy) TailnetChanged() { p.epoch.Add(1) }

// SetDraining turns on or off the closing of each connection after its current
// request, and of idle ones after a moment, so that clients move to another
// replica. New connections are still served, and WebSockets stay open.
func (p *Proxy) SetDraining(on bool) {
	p.draining.Store(on)
	for _, c := range p.allConns() {
		c.closeWhenIdle()
	}
}

// Shutdown refuses new connections and waits for requests and WebSockets to
// end. When ctx ends first it closes them, and returns the context's error.
func (p *Proxy) Shutdown(ctx context.Context) error {
	defer p.transports.closeIdle()
	defer p.stop()
	p.SetDraining(true)
	// The server tells HTTP/2 clients to go away, but forgets upgraded connections.
	err := p.server.Shutdown(ctx)
	if cut := awaitClosed(ctx, p.allConns()); err == nil {
		err = cut
	}
	if err != nil {
		return fmt.Errorf("waiting for open HTTP connections: %w", err)
	}
	return nil
}

func (p *Proxy) connsOf(site *Site) []*conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.conns[site]))
}

func (p *Proxy) allConns() []*conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	var all []*conn
	for _, conns := range p.conns {
		all = slices.AppendSeq(all, maps.Keys(conns))
	}
	return all
}

// logWriter takes what net/http logs. Any client can cause most of it, such as
// a failed handshake, so only a panic counts as an error.
type logWriter struct{ log logr.Logger }

func (w logWriter) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	if strings.HasPrefix(text, "http: panic") || strings.HasPrefix(text, "http2: panic") {
		w.log.Error(errors.New(text), "HTTP handler panicked")
	} else {
		w.log.V(1).Info("HTTP connection failed", "cause", text)
	}
	return len(line), nil
}
