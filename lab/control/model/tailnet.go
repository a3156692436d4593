// Package model holds the state and the rules of one tailnet: devices, auth
// keys, Services, routes and the access policy. It does no I/O. The REST API
// and the wire protocol are fronts for it, and tests may drive it directly.
package model

import (
	"cmp"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/dnstype"
)

// Defaults for [Config].
const (
	DefaultDomain           = "lab.ts.net"
	DefaultFailoverDelay    = 2 * time.Second
	DefaultEphemeralTimeout = 30 * time.Minute
	// DefaultServiceQuota is the allowance that Tailscale has published.
	DefaultServiceQuota = 10
)

// Config holds a tailnet's settings. The zero value is usable.
type Config struct {
	// Domain is the MagicDNS suffix.
	Domain string
	// FailoverDelay is how long a disconnected primary keeps its addresses.
	FailoverDelay time.Duration
	// EphemeralTimeout is how long an ephemeral device may stay offline.
	EphemeralTimeout time.Duration
	// ServiceQuota is the most Services that the tailnet may have.
	ServiceQuota int
	// Headscale, if set, makes the tailnet follow Headscale's rules.
	Headscale *Headscale
}

// Tailnet is one tailnet. It is safe for concurrent use.
type Tailnet struct {
	config Config

	mu           sync.Mutex
	nodes        []*node // oldest first
	keys         []*AuthKey
	services     map[string]*service
	routePrimary map[netip.Prefix]*node
	users        map[string]tailcfg.UserID
	policy       Policy
	modes        modes
	lastID       int64
	lastAddr     uint32
	view         view
	extraRecords []tailcfg.DNSRecord
	splitDNS     map[string][]*dnstype.Resolver
	nameservers  []*dnstype.Resolver

	timer  *time.Timer // fires at the next expiry or failover
	closed bool
	stale  chan struct{} // closed and replaced at each change
}

// New returns an empty tailnet with the [DefaultPolicy].
func New(config Config) *Tailnet {
	config.Domain = cmp.Or(config.Domain, DefaultDomain)
	config.FailoverDelay = cmp.Or(config.FailoverDelay, DefaultFailoverDelay)
	config.EphemeralTimeout = cmp.Or(config.EphemeralTimeout, DefaultEphemeralTimeout)
	config.ServiceQuota = cmp.Or(config.ServiceQuota, DefaultServiceQuota)
	return &Tailnet{
		config:   config,
		services: map[string]*service{},
		users:    map[string]tailcfg.UserID{},
		splitDNS: map[string][]*dnstype.Resolver{},
		policy:   DefaultPolicy(),
		modes:    newModes(config),
		stale:    make(chan struct{}),
	}
}

// Domain returns the MagicDNS suffix, with no dot at either end.
func (t *Tailnet) Domain() string { return t.config.Domain }

// Changed returns a channel that is closed at the next change. Call it before
// reading the state that you wait on.
func (t *Tailnet) Changed() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.stale
}

// Close stops the tailnet's timer.
func (t *Tailnet) Close() {
	t.change(func() { t.closed = true })
}

// update runs edit under the lock. If it succeeds, all that follows from the
// edit is worked out and announced.
func (t *Tailnet) update(edit func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := edit(); err != nil {
		return err
	}
	t.settle(time.Now())
	t.announce()
	return nil
}

// announce tells of a change. It needs the lock.
func (t *Tailnet) announce() {
	close(t.stale)
	t.stale = make(chan struct{})
}

// change is update for an edit that cannot fail.
func (t *Tailnet) change(edit func()) {
	_ = t.update(func() error { edit(); return nil })
}

func (t *Tailnet) nextID() int64 {
	t.lastID++
	return t.lastID
}

// NotFoundError reports that a device, key or Service does not exist.
type NotFoundError struct{ What string }

func (e *NotFoundError) Error() string { return e.What + " not found" }

// RefusedError reports a request that the tailnet's rules forbid. Its text is
// the hosted service's, where that is known.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return e.Reason }

func refuse(format string, args ...any) error {
	return &RefusedError{Reason: fmt.Sprintf(format, args...)}
}
