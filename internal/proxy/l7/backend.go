package l7

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http2"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/pick"
)

const (
	dialTimeout = 5 * time.Second
	// backendIdleTimeout is below the five seconds after which common servers
	// close an idle connection, so no request races with that. It also
	// closes the connections to an endpoint that has been removed.
	backendIdleTimeout = 4 * time.Second
	// maxIdlePerAddress is high so that bursts do not churn through sockets.
	maxIdlePerAddress = 1024
	copyBufferSize    = 32 << 10
	// downloadWindow is how far an HTTP/2 backend may send ahead of a caller, and so what a
	// stalled download holds. At a round trip of 1 ms it allows 2 Gbit/s for each request.
	downloadWindow = 256 << 10
)

var (
	errNoAddress = errors.New("no ready endpoint")
	errNoDial    = errors.New("the proxy was given no way to dial backends")
)

// backend is a route's Service.
type backend struct {
	// These are the parts of a towlinev1.Backend that requests need.
	Namespace, Service string
	Down, h2c          bool
	// unverified is set for TLS without a policy.
	unverified bool

	endpoints *pick.Endpoints
	// clusterIP takes the place of endpoints while they may be stale. It is nil if there is none behind them.
	clusterIP *pick.Endpoints
	pools     *transports
	// verified is nil unless TLS is verified.
	verified *tlsPools
}

func (c compiler) compileBackend(spec towlinev1.Backend) (*backend, error) {
	ways, err := c.compileEndpoints(spec)
	if err != nil {
		return nil, err
	}
	b := &backend{Service: spec.Service, Down: spec.Down, endpoints: ways.endpoints, clusterIP: ways.clusterIP, pools: c.transports}
	b.h2c, b.Namespace = spec.Protocol == towlinev1.BackendH2C, spec.Namespace
	if spec.TLS != nil {
		if b.verified, err = c.verifiedPools(spec.TLS); err != nil {
			return nil, err
		}
	} else if spec.Protocol == towlinev1.BackendHTTPS {
		b.unverified = true
	}
	return b, nil
}

// roundTrip sends a request over the connections that all callers share.
func (b *backend) roundTrip(req *http.Request, caller netip.Addr) (*http.Response, error) {
	switch transport, scheme := b.transport(req); {
	case !isFetch(req):
		return b.sendOnce(req, caller, transport, scheme)
	case transport == b.pools.http1 && !b.pools.transportOnly:
		return b.fetchTwice(req, caller, b.pools.fetches, scheme)
	default:
		return b.fetchTwice(req, caller, transport, scheme)
	}
}

type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

func isDialError(err error) bool { return err != nil && errors.As(err, new(dialError)) }

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// transports are the connection pools that all Sites share.
type transports struct {
	// endpointsCurrent may be nil.
	endpointsCurrent func() bool

	dial       dialFunc
	http1, h2c *http.Transport
	fetches    *fetcher
	unverified *namedPools
	// transportOnly leaves fetches unused.
	transportOnly bool
}

// tlsPools are the connections that were made with one TLS configuration.
type tlsPools struct {
	// either speaks HTTP/2 if the backend does; http1 is for upgrades.
	either, http1 *http.Transport
}

func newTransports(dial dialFunc) *transports {
	if dial == nil {
		dial = func(context.Context, string, string) (net.Conn, error) { return nil, errNoDial }
	}
	var http1, h2c http.Protocols
	http1.SetHTTP1(true)
	h2c.SetUnencryptedHTTP2(true)
	return &transports{
		dial:       dial,
		fetches:    &fetcher{dial: bounded(dial)},
		http1:      newTransport(dial, http1, nil),
		h2c:        newTransport(dial, h2c, nil),
		unverified: newNamedPools(dial),
	}
}

func newTLSPools(dial dialFunc, config *tls.Config) *tlsPools {
	var http1, either http.Protocols
	http1.SetHTTP1(true)
	either.SetHTTP1(true)
	either.SetHTTP2(true)
	return &tlsPools{either: newTransport(dial, either, config), http1: newTransport(dial, http1, config)}
}

// bounded limits a dial's time, and marks its failure as a dialError.
func bounded(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		timeout := dialTimeout
		if ctx.Value(hastyKey{}) != nil {
			timeout = hastyDialTimeout
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		c, err := dial(ctx, network, address)
		if err != nil {
			return nil, dialError{err}
		}
		return c, nil
	}
}

func newTransport(dial dialFunc, protocols http.Protocols, config *tls.Config) *http.Transport {
	return withHTTP2(&http.Transport{
		DialContext:           metered(bounded(dial)),
		HTTP2:                 &http.HTTP2Config{MaxReceiveBufferPerStream: downloadWindow},
		Protocols:             &protocols,
		TLSClientConfig:       config.Clone(),
		TLSHandshakeTimeout:   HeaderTimeout,
		DisableCompression:    true,
		MaxIdleConnsPerHost:   maxIdlePerAddress,
		IdleConnTimeout:       backendIdleTimeout,
		ExpectContinueTimeout: time.Second,
	})
}

// withHTTP2 gives a new or cloned Transport an HTTP/2 client of its own, that of x/net. The copy in
// Go 1.26 sends any request again after a PROTOCOL_ERROR, though the backend may have acted on it.
func withHTTP2(t *http.Transport) *http.Transport {
	if t.Protocols.HTTP2() || t.Protocols.UnencryptedHTTP2() {
		t.TLSNextProto = nil            // A clone's would share the original's connections.
		_ = http2.ConfigureTransport(t) //nolint:staticcheck // See above. It fails only for a Transport that has been used.
	}
	return t
}

// secure gives the pools for a request, or nil for a backend without TLS.
func (b *backend) secure(req *http.Request) *tlsPools {
	if b.unverified {
		return b.pools.unverified.forHost(req.Host)
	}
	return b.verified
}

// transport gives the pool and URL scheme for a request.
func (b *backend) transport(req *http.Request) (*http.Transport, string) {
	upgrade := req.Header.Get("Upgrade") != ""
	switch secure := b.secure(req); {
	case secure != nil && upgrade:
		return secure.http1, "https"
	case secure != nil:
		return secure.either, "https"
	case !upgrade && (b.h2c || isGRPC(req)):
		return b.pools.h2c, "http"
	default:
		return b.pools.http1, "http"
	}
}

// loginTransport is transport for a client that has begun a connection-based login, which servers refuse over HTTP/2.
func (b *backend) loginTransport(req *http.Request) (*http.Transport, string) {
	if secure := b.secure(req); secure != nil && !isGRPC(req) {
		return secure.http1, "https"
	}
	return b.transport(req)
}

func (t *transports) closeIdle() {
	t.fetches.idle.close()
	t.http1.CloseIdleConnections()
	t.h2c.CloseIdleConnections()
	t.unverified.byName.Clear()
}

// isGRPC is false for gRPC-Web, which HTTP/1.1 backends serve.
func isGRPC(req *http.Request) bool {
	rest, ok := strings.CutPrefix(req.Header.Get("Content-Type"), "application/grpc")
	return ok && req.ProtoMajor == 2 && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// bufferPool lends the buffers through which response bodies are copied.
type bufferPool struct{ pool sync.Pool }

var buffers bufferPool

func (p *bufferPool) Get() []byte {
	if buf, ok := p.pool.Get().(*[copyBufferSize]byte); ok {
		return buf[:]
	}
	return make([]byte, copyBufferSize)
}

func (p *bufferPool) Put(buf []byte) { p.pool.Put((*[copyBufferSize]byte)(buf)) }
