// Package l4 relays TCP connections and UDP flows. A device has one Engine,
// which holds its limits, and one Relay for each Exposure. Either side of a
// flow may be a kernel socket or a connection of the user-space network stack.
package l4

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/towline-k8s/towline/internal/proxy/reach"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
	"github.com/towline-k8s/towline/internal/wait"
)

// Network is a flow's protocol, spelled as package net spells it.
type Network string

// The protocols that are relayed.
const (
	TCP Network = "tcp"
	UDP Network = "udp"
)

// Flow is a TCP connection or a UDP conversation, as its client addressed it.
type Flow struct {
	Network     Network
	Source      netip.AddrPort
	Destination netip.AddrPort
	// Target is the host and port that the client asked for, if Destination only leads there.
	Target string
}

// DialFunc opens the far side of a flow. For UDP it must not block.
type DialFunc func(context.Context, Flow) (net.Conn, error)

// Result describes a flow that has ended or was refused.
type Result struct {
	// Backend is the far side. It is invalid if the flow was refused.
	Backend netip.AddrPort
	// Sent counts bytes from the client, and Received bytes to it.
	Sent, Received int64
	// Err is nil for an orderly close and for an idle UDP flow.
	Err error
}

// Observer is told of each new flow. What it returns is called once, at the end.
type Observer func(exposure string, flow Flow) (done func(Result))

// Limits caps what is open at one time. A TCP connection over the limit is
// reset. A UDP flow over the limit replaces a quiet one of the same Exposure.
type Limits struct {
	TCP, UDP int
}

// The defaults of Options.
const (
	DefaultProcessTCP  = 32768
	DefaultProcessUDP  = 16384
	DefaultExposureTCP = 16384
	DefaultExposureUDP = 8192
	DefaultUDPIdle     = 2 * time.Minute
)

// The reasons for which a flow is refused, besides a failed dial.
var (
	ErrLimit         = errors.New("too many open flows")
	ErrNoBackend     = errors.New("no backend for this port")
	ErrForbidden     = errors.New("the address is local to the proxy or its node")
	ErrClosed        = errors.New("no longer served")
	ErrCallerRefused = errors.New("the caller's identity or address is not allowed here")
	ErrTargetRefused = errors.New("the target is not allowed")
)

// Resolver looks up DNS names. *net.Resolver is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Options configure an Engine. The zero value is ready for production.
type Options struct {
	// EndpointsCurrent reports whether the lists of endpoints are being kept up to date. While they
	// are not, flows go to cluster IPs. It must not block. Without it they count as current.
	EndpointsCurrent func() bool
	// Process and Exposure are the limits for the Engine and for each Relay.
	Process, Exposure Limits
	// UDPIdle ends a UDP flow that is silent for this long. Flows to port 53
	// get a quarter of it.
	UDPIdle time.Duration
	// Permit says which addresses inbound flows may reach. The default is PodGuard().
	Permit func(netip.Addr) bool
	// Resolver looks up the names in a Forward's hosts.
	Resolver Resolver
	// Scale scales the time between those lookups, and between checks of open flows' callers.
	Scale wait.Scale
	// Disabled are the speed-ups that relaying does without.
	Disabled tsinternal.Disabled
	// Reach is told how flows fare at their backends. It may be nil.
	Reach *reach.Monitor
	// Observer may be nil.
	Observer Observer
	// Meter gives the Meter of a new Relay. It may be nil.
	Meter func(exposure string) Meter
}

// Engine makes Relays and holds what they share.
type Engine struct {
	options  Options
	tcp, udp quota
	// These count the open flows that the kernel forwards.
	bypassedTCP, bypassedUDP atomic.Int64
}

// NewEngine returns an Engine. It starts nothing.
func NewEngine(o Options) *Engine {
	o.Exposure.TCP = cmp.Or(o.Exposure.TCP, DefaultExposureTCP)
	o.Exposure.UDP = cmp.Or(o.Exposure.UDP, DefaultExposureUDP)
	o.UDPIdle = cmp.Or(o.UDPIdle, DefaultUDPIdle)
	if o.Permit == nil {
		o.Permit = PodGuard()
	}
	if o.Resolver == nil {
		o.Resolver = net.DefaultResolver
	}
	if o.Observer == nil {
		o.Observer = func(string, Flow) func(Result) { return func(Result) {} }
	}
	if o.Meter == nil {
		o.Meter = func(string) Meter { return new(unread) }
	}
	e := &Engine{options: o}
	e.tcp.limit = int64(cmp.Or(o.Process.TCP, DefaultProcessTCP))
	e.udp.limit = int64(cmp.Or(o.Process.UDP, DefaultProcessUDP))
	return e
}

// Open counts the TCP connections and UDP flows that are open now.
func (e *Engine) Open() (tcp, udp int) {
	return int(e.tcp.used.Load() + e.bypassedTCP.Load()), int(e.udp.used.Load() + e.bypassedUDP.Load())
}

type quota struct {
	used  atomic.Int64
	limit int64
}

func (q *quota) take() bool {
	if q.used.Add(1) > q.limit {
		q.give()
		return false
	}
	return true
}

func (q *quota) give() { q.used.Add(-1) }
