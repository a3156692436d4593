// Package streams serves the listeners of a site that do not speak HTTP: TCP,
// UDP, and TLS that is passed through or terminated. It chooses a rule and a
// backend for each flow, and package l4 relays it.
package streams

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/proxy/access"
	"github.com/towline-k8s/towline/internal/proxy/l4"
)

// HandshakeTimeout bounds the wait for a TLS client's hello, and then its handshake.
const HandshakeTimeout = 15 * time.Second

// MaxHandshakes bounds a Server's TLS clients that are yet to be relayed, and
// so are under no limit of package l4. One more is reset.
const MaxHandshakes = 4096

// Options connect a Server to the rest of its site.
type Options struct {
	// Identify is asked about the callers of guarded listeners and rules.
	Identify access.Identify
	// Certificate chooses among a listener's certificates.
	Certificate func(*tls.ClientHelloInfo, []towlinev1.SecretRef) (*tls.Certificate, error)
	// ServeHTTPS takes a connection, as it arrived, that is for an HTTPS listener on a shared port.
	ServeHTTPS func(conn net.Conn, source, destination netip.AddrPort)
}

// Server relays the flows of one Exposure. It is safe for concurrent use.
type Server struct {
	*l4.Relay
	engine *l4.Engine
	opts   Options
	table  atomic.Pointer[table]

	handshakes *semaphore.Weighted
}

// New makes a Server that takes no flow until Update.
func New(engine *l4.Engine, exposure string, opts Options) *Server {
	s := &Server{engine: engine, opts: opts, handshakes: semaphore.NewWeighted(MaxHandshakes)}
	s.Relay = engine.GuardedRelay(exposure, func(flow l4.Flow) (l4.DialFunc, error) {
		return s.admit(flow, "", nil, towlinev1.ListenTCP, towlinev1.ListenUDP)
	})
	s.table.Store(&table{})
	return s
}

// Update swaps the listeners, and ends the flows of callers whom they refuse.
// Other TCP connections stay as they are, and so do UDP flows that could still
// begin as they did. Its error is about a part that is refused: the rest is in force.
func (s *Server) Update(listeners []towlinev1.Listener) error {
	t, err := newTable(listeners)
	s.table.Store(t)
	s.EndStrays()
	s.SetGuarded(t.guarded)
	return err
}

// EndStrays ends the UDP flows whose backend could take no new one.
func (s *Server) EndStrays() {
	t := s.table.Load()
	s.EndUDP(func(flow l4.Flow, backend netip.AddrPort) bool {
		_, r := t.route(flow, "")
		uses := func(b *l4.Balancer) bool { return b.UsesEndpoint(s.engine, backend) }
		return r == nil || !r.addresses[backend] && !slices.ContainsFunc(r.balancers, uses)
	})
}

// Handles reports whether the Server takes the flows to a port.
func (s *Server) Handles(network l4.Network, port uint16) bool {
	return s.table.Load().ports[portKey{network, port}] != nil
}

// TCP gives what serves a connection that is not yet accepted, or nil to refuse it.
func (s *Server) TCP(source, destination netip.AddrPort) func(net.Conn) {
	p := s.table.Load().ports[portKey{l4.TCP, destination.Port()}]
	if p != nil && p.byName {
		return func(conn net.Conn) {
			s.serveTLS(conn, l4.Flow{Network: l4.TCP, Source: source, Destination: destination})
		}
	}
	serve, _ := s.OpenTCP(source, destination) // The Relay reports why it refused.
	return serve
}

func (s *Server) serveTLS(conn net.Conn, flow l4.Flow) {
	if !s.handshakes.TryAcquire(1) {
		l4.Reset(conn)
		return
	}
	shaken := sync.OnceFunc(func() { s.handshakes.Release(1) })
	defer shaken()
	_ = conn.SetDeadline(time.Now().Add(HandshakeTimeout))
	name, hello, err := readHello(conn)
	name = names.CanonicalDNS(name)
	l := s.table.Load().listener(flow, name)
	if err != nil || l == nil {
		l4.Reset(conn)
		return
	}
	if l.protocol != towlinev1.ListenPassthrough {
		conn, hello = &replayed{Conn: conn, first: hello}, nil
	}
	var chain []*x509.Certificate
	if l.protocol == towlinev1.ListenTLS {
		if conn, chain, err = s.terminate(conn, l); err != nil {
			return
		}
	}
	shaken()
	_ = conn.SetDeadline(time.Time{})
	if l.protocol == towlinev1.ListenHTTPS {
		s.opts.ServeHTTPS(conn, flow.Source, flow.Destination)
		return
	}
	s.ServeTCPWith(conn, flow, func(flow l4.Flow) (l4.DialFunc, error) {
		// The listener is found again, as a client can draw its handshake out past an edit.
		dial, err := s.admit(flow, name, chain, l.protocol)
		if err != nil || hello == nil {
			return dial, err
		}
		return sendingFirst(hello, dial), nil
	})
}

func sendingFirst(hello []byte, dial l4.DialFunc) l4.DialFunc {
	return func(ctx context.Context, flow l4.Flow) (net.Conn, error) {
		backend, err := dial(ctx, flow)
		if err != nil {
			return nil, err
		}
		if _, err := backend.Write(hello); err != nil {
			l4.Reset(backend)
			return nil, fmt.Errorf("passing on the TLS hello: %w", err)
		}
		return backend, nil
	}
}

// terminate also gives the client's certificates. It closes conn if the handshake fails.
func (s *Server) terminate(conn net.Conn, l *listener) (net.Conn, []*x509.Certificate, error) {
	config := &tls.Config{
		MinVersion:             tls.VersionTLS12,
		SessionTicketsDisabled: true, // The keys would not outlive this connection.
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return s.opts.Certificate(hello, l.certificates)
		},
	}
	l.guard.Clients().Demand(config, func(chain []*x509.Certificate) error {
		_, err := l.guard.Clients().Verify(chain)
		return err
	})
	opened := tls.Server(conn, config)
	if err := opened.Handshake(); err != nil {
		_ = conn.Close()
		return nil, nil, err
	}
	return opened, opened.ConnectionState().PeerCertificates, nil
}

// admit finds the rule for a flow on a listener of such a protocol, if the caller may use it.
func (s *Server) admit(flow l4.Flow, name string, chain []*x509.Certificate, protocols ...towlinev1.ListenerProtocol) (l4.DialFunc, error) {
	l, r := s.table.Load().route(flow, name)
	if r == nil {
		return nil, l4.ErrNoBackend
	}
	if l.guard.Restricts() || r.guard.Restricts() {
		if caller := s.opts.Identify(flow.Source); !l.guard.Admits(caller) || !r.guard.Admits(caller) {
			return nil, l4.ErrCallerRefused
		}
	}
	if _, err := l.guard.Clients().Verify(chain); err != nil {
		return nil, l4.ErrCallerRefused
	}
	if !slices.Contains(protocols, l.protocol) {
		return nil, l4.ErrNoBackend
	}
	return func(ctx context.Context, flow l4.Flow) (net.Conn, error) { return s.dial(ctx, r, flow) }, nil
}

func (s *Server) dial(ctx context.Context, r *rule, flow l4.Flow) (net.Conn, error) {
	b := r.backends.Next()
	if b == nil {
		return nil, l4.ErrNoBackend
	}
	if b.balancer != nil {
		return b.balancer.Dial(ctx, s.Relay, flow)
	}
	first := int(b.turn.Add(1))
	return l4.DialAny(ctx, len(b.addresses), func(ctx context.Context, i int) (net.Conn, error) {
		return s.DialBackend(ctx, flow.Network, b.addresses[(first+i)%len(b.addresses)])
	})
}
