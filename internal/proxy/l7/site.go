package l7

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Origin is the network that a connection came from.
type Origin uint8

// The origins. Only callers from the tailnet have an identity.
const (
	FromTailnet Origin = iota
	FromFunnel
	FromCluster
)

// String gives the origin as logs and metrics name it.
func (o Origin) String() string {
	switch o {
	case FromFunnel:
		return "funnel"
	case FromCluster:
		return "cluster"
	default:
		return "tailnet"
	}
}

// Arrival says how a connection reached the proxy.
type Arrival struct {
	// TLS makes the Site terminate TLS. The connection itself is always raw.
	TLS bool
	// Port is the one that the client dialled. It defaults to 443, or without TLS to 80.
	Port   uint16
	Origin Origin
	// Source is the client's address. It defaults to the connection's remote
	// address, so a Funnel connection must set it.
	Source netip.AddrPort
	// Identify finds who has a tailnet address. After an error the request is
	// served without an identity, and the next one asks again.
	Identify func(ctx context.Context, source netip.AddrPort) (Identity, error)
}

// Site is the routes of one Exposure. It is safe for concurrent use.
type Site struct {
	name    string
	proxy   *Proxy
	tls     *tls.Config
	handler Handler
	table   atomic.Pointer[table]
	removed atomic.Bool
	// failures maps a backend's name to its *failureLog.
	failures sync.Map
	// counts is nil until a request meets a limit.
	counts  atomic.Pointer[counts]
	signing atomic.Pointer[Signing]
}

// NewSite makes a Site that has no routes until Update. The name appears in
// logs and Records; certificate is asked during each TLS handshake.
func (p *Proxy) NewSite(name string, certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) *Site {
	s := &Site{name: name, proxy: p, tls: &tls.Config{
		GetCertificate: certificate,
		MinVersion:     tls.VersionTLS12,
		NextProtos:     []string{"h2", "http/1.1"},
	}}
	s.tls.GetConfigForClient = s.configFor
	s.table.Store(&table{})
	return s
}

// Certificates names those of the listener that a handshake with the Site is
// for. It reports false if there is no such listener.
func (s *Site) Certificates(hello *tls.ClientHelloInfo) ([]towlinev1.SecretRef, bool) {
	if c, ok := hello.Conn.(*conn); ok {
		if l := s.table.Load().handshaker(c); l != nil {
			return l.certificates, true
		}
	}
	return nil, false
}

// PresentToBackends says where a certificate for backends is found, in each handshake that asks for one. It must come before Update.
func (s *Site) PresentToBackends(find func(towlinev1.SecretRef) (*tls.Certificate, error)) {
	s.table.Store(&table{clientCertificate: find})
}

// Port reports whether the Site takes connections to a port, and if so whether with TLS.
func (s *Site) Port(number uint16) (encrypted, open bool) {
	p := s.table.Load().find(number)
	return p != nil && p.tls, p != nil
}

// Update swaps the routes. Open connections stay open and use the new routes
// for their next request, except those whose way in (Funnel, the Pod's address
// or a port) spec has shut. Its error is about a part that answers 500 or is
// left out: the rest is in force.
func (s *Site) Update(spec towlinev1.HTTP) error {
	t, fault := newTable(spec, s.proxy.transports, s.table.Load())
	s.table.Store(t)
	for _, c := range s.proxy.connsOf(s) {
		if !t.admits(c.arrival) {
			c.abort()
		}
	}
	return fault
}

// Serve takes over an accepted connection, and returns at once. It closes one
// that came by a way that the Site has not opened, or that is over a limit.
func (s *Site) Serve(raw net.Conn, arrival Arrival) {
	c := newConn(s, raw, arrival)
	// Tracking comes before the checks, so a concurrent Update or Close either
	// finds the connection or is seen here.
	if !s.proxy.track(c) || s.removed.Load() || !s.table.Load().admits(c.arrival) {
		c.abort()
		return
	}
	var served net.Conn = c
	if arrival.TLS {
		served = tls.Server(c, s.tls)
	}
	if !s.proxy.feed.offer(served) {
		c.abort()
	}
}

// Close refuses new connections and waits for requests and WebSockets to end.
// When ctx ends first it closes them, and returns the context's error.
func (s *Site) Close(ctx context.Context) error {
	s.removed.Store(true)
	conns := s.proxy.connsOf(s)
	for _, c := range conns {
		c.closeWhenIdle()
	}
	if err := awaitClosed(ctx, conns); err != nil {
		return fmt.Errorf("waiting for the connections of %s: %w", s.name, err)
	}
	return nil
}

// draining reports whether connections should end after their current request.
func (s *Site) draining() bool { return s.removed.Load() || s.proxy.draining.Load() }
