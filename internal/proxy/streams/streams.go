// Package streams serves the listeners of a site that do not speak HTTP: TCP,
// UDP, and TLS that is passed through or terminated. It chooses a rule and a
// backend for each flow, and package l4 relays it.
package streams

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/names"
	"github.com/towline-k8s/towline/internal/proxy/l4"
)

// HandshakeTimeout bounds the wait for a TLS client's hello, and then its handshake.
const HandshakeTimeout = 15 * time.Second

var errCallerRefused = errors.New("the caller's tailnet identity is not allowed here")

// Options connect a Server to the rest of its site.
type Options struct {
	// Admits reports whether an access rule admits the caller at an address.
	Admits func(source netip.AddrPort, access *towlinev1.Access) bool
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

	handshakes handshakes
}

// New makes a Server that takes no flow until Update.
func New(engine *l4.Engine, exposure string, opts Options) *Server {
	s := &Server{engine: engine, opts: opts}
	s.Relay = engine.Relay(exposure, s.dialByPort)
	s.table.Store(&table{})
	return s
}

// Update swaps the listeners. Open TCP connections stay as they are, and so do
// UDP flows that could still begin as they did. Its error is about a backend
// whose share is refused: the rest is in force.
func (s *Server) Update(listeners []towlinev1.Listener) error {
	t, err := newTable(listeners)
	s.table.Store(t)
	s.EndUDP(func(flow l4.Flow, backend netip.AddrPort) bool {
		r, err := s.choose(t.listener(flow, ""), flow, "")
		return err != nil || !r.addresses[backend]
	})
	return err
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
	if !s.handshakes.begin() {
		l4.Reset(conn)
		return
	}
	shaken := sync.OnceFunc(s.handshakes.end)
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
	if l.protocol == towlinev1.ListenTLS {
		if conn, err = s.terminate(conn, l); err != nil {
			return
		}
	}
	shaken()
	_ = conn.SetDeadline(time.Time{})
	if l.protocol == towlinev1.ListenHTTPS {
		s.opts.ServeHTTPS(conn, flow.Source, flow.Destination)
		return
	}
	s.ServeTCPWith(conn, flow, func(ctx context.Context, flow l4.Flow) (net.Conn, error) {
		backend, err := s.dial(ctx, l, flow, name)
		if err != nil || hello == nil {
			return backend, err
		}
		if _, err := backend.Write(hello); err != nil {
			l4.Reset(backend)
			return nil, fmt.Errorf("passing on the TLS hello: %w", err)
		}
		return backend, nil
	})
}

// terminate closes conn if the handshake fails.
func (s *Server) terminate(conn net.Conn, l *listener) (net.Conn, error) {
	opened := tls.Server(conn, &tls.Config{
		MinVersion:             tls.VersionTLS12,
		SessionTicketsDisabled: true, // The keys would not outlive this connection.
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return s.opts.Certificate(hello, l.certificates)
		},
	})
	if err := opened.Handshake(); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return opened, nil
}

// dialByPort opens the far side of a plain TCP or UDP flow.
func (s *Server) dialByPort(ctx context.Context, flow l4.Flow) (net.Conn, error) {
	l := s.table.Load().listener(flow, "")
	if l != nil && l.protocol != towlinev1.ListenTCP && l.protocol != towlinev1.ListenUDP {
		return nil, l4.ErrNoBackend
	}
	return s.dial(ctx, l, flow, "")
}

func (s *Server) dial(ctx context.Context, l *listener, flow l4.Flow, name string) (net.Conn, error) {
	r, err := s.choose(l, flow, name)
	if err != nil {
		return nil, err
	}
	b := r.backends.Next()
	if b == nil {
		return nil, l4.ErrNoBackend
	}
	first := int(b.turn.Add(1))
	return l4.DialAny(ctx, len(b.addresses), func(ctx context.Context, i int) (net.Conn, error) {
		return s.engine.Dial(ctx, flow.Network, b.addresses[(first+i)%len(b.addresses)])
	})
}

// choose finds the rule of a listener, which may be nil, if the caller may use it.
func (s *Server) choose(l *listener, flow l4.Flow, name string) (*rule, error) {
	if l == nil {
		return nil, l4.ErrNoBackend
	}
	r := l.rules.Best(name)
	if r == nil {
		return nil, l4.ErrNoBackend
	}
	for _, access := range []*towlinev1.Access{l.access, r.access} {
		if access != nil && !s.opts.Admits(flow.Source, access) {
			return nil, errCallerRefused
		}
	}
	return r, nil
}
