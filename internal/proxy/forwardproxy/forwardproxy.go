// Package forwardproxy speaks SOCKS5, HTTP CONNECT and plain HTTP proxying on one port. It only
// learns what a client asks for: whether and how that is reached is up to its owner.
package forwardproxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"time"

	"github.com/towline-k8s/towline/internal/proxy/l4"
)

const (
	// MaxConnections bounds a Proxy's clients, those that have asked for nothing yet included.
	MaxConnections = l4.DefaultExposureTCP
	// MaxAssociations bounds its UDP associations, each of which holds one of the Pod's ports.
	MaxAssociations = 256
	// requestTimeout is how long a client has to say what it wants.
	requestTimeout = 10 * time.Second
)

// Target is what a client asks to reach.
type Target struct {
	// Host is an address or a name, as the client wrote it.
	Host string
	Port uint16
}

func (t Target) String() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))) }

// ParseTarget reads what String writes.
func ParseTarget(text string) (Target, error) {
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		return Target{}, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || host == "" {
		return Target{}, errors.New("give a host and a port from 0 to 65535")
	}
	return Target{host, uint16(port)}, nil
}

// Proxy serves the clients of one Exposure.
type Proxy struct {
	relay *l4.Relay
	admit func(Target) l4.AdmitFunc
	// Each has an item for each one that is open.
	connections, associations chan struct{}
}

// New returns a Proxy whose flows go through relay. admit is called once for each flow.
func New(relay *l4.Relay, admit func(Target) l4.AdmitFunc) *Proxy {
	return &Proxy{relay: relay, admit: admit,
		connections: make(chan struct{}, MaxConnections), associations: make(chan struct{}, MaxAssociations)}
}

// client is one connection to the Proxy.
type client struct {
	*Proxy
	conn          net.Conn
	source, local netip.AddrPort
}

// Serve handles a connection until it or the context ends, and closes it.
func (p *Proxy) Serve(ctx context.Context, conn net.Conn) {
	release, ok := take(p.connections)
	if !ok {
		l4.Reset(conn)
		return
	}
	defer release()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { l4.Reset(conn) })()

	_ = conn.SetDeadline(time.Now().Add(requestTimeout))
	first := make([]byte, 1)
	if _, err := io.ReadFull(conn, first); err != nil {
		return
	}
	c := &client{Proxy: p, conn: conn, source: l4.AddrPort(conn.RemoteAddr()), local: l4.AddrPort(conn.LocalAddr())}
	switch first[0] {
	case socksVersion:
		c.serveSOCKS()
	case socks4Version:
		_, _ = conn.Write(socks4Refusal)
	default:
		c.serveHTTP(first)
	}
}

func (c *client) flowTo(target Target) l4.Flow {
	return l4.Flow{Network: l4.TCP, Source: c.source, Destination: c.local, Target: target.String()}
}

func take(places chan struct{}) (release func(), ok bool) {
	select {
	case places <- struct{}{}:
		return func() { <-places }, true
	default:
		return nil, false
	}
}

// failure is why a target was not reached, as far as either protocol can say it.
type failure int

const (
	notAllowed failure = iota
	overLimit
	timedOut
	portClosed
	unreachable
)

func classify(err error) failure {
	var timeout net.Error
	switch {
	case l4.Refused(err):
		return notAllowed
	case errors.Is(err, l4.ErrLimit):
		return overLimit
	case errors.As(err, &timeout) && timeout.Timeout():
		return timedOut
	case errors.Is(err, syscall.ECONNREFUSED):
		return portClosed
	}
	return unreachable
}
