// Package certs keeps the certificates of a device's sites. It loads them from
// Secrets, and issues and renews those that are this Pod's to issue, by ACME
// DNS-01. All of that runs in the background: no method waits for the network.
package certs

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/wait"
)

// Loads have workers of their own, so that slow orders never hold one up.
const (
	parallelLoads  = 8
	parallelOrders = 16
)

// Options configure a Manager. Its functions are called from the Manager's own
// goroutines, with no lock held.
type Options struct {
	// Secrets reaches the Pod's namespace, without a cache.
	Secrets Secrets
	// Pod is this Pod's name, as Certificate.Issuer spells it.
	Pod string
	// StateSecret holds ACME account keys, requests for the operator to sign, and the device's own certificate.
	StateSecret string
	// SetDNS publishes a TXT record through the control plane.
	SetDNS func(ctx context.Context, name, value string) error
	// Granted reports whether the control plane lets the device certify a name.
	Granted func(fqdn string) bool
	// Changed, if set, is told that a site's State has changed. It must not block.
	Changed func(site string)
	// HTTPClient reaches the authority. The default is http.DefaultClient.
	HTTPClient *http.Client
	Scale      wait.Scale
	Log        logr.Logger
}

// Site says which certificates a site needs.
type Site struct {
	// FQDN is the identity's name, without the final dot. Nothing is ordered
	// while it is empty.
	FQDN string
	// Device is true when FQDN is the device's own name. Its certificate is then
	// issued here and kept in the state Secret, unless a listed one covers it.
	Device bool
	// Certificates are those of the Exposure's status.
	Certificates []towlinev1.Certificate
	// Uses says who is shown each copy of a user's Secret.
	Uses map[towlinev1.SecretRef]towlinev1.SecretUse
	// Retry ends the wait for the next order whenever it takes a new value.
	Retry string
}

// State is how a site's certificates stand.
type State struct {
	// Expiry is the earliest expiry among the valid certificates being served.
	// It is zero while there is none, so HTTPS does not work.
	Expiry time.Time
	// NextOrder is set while this Pod needs a certificate but must not order.
	NextOrder time.Time
	// ReadingForBackends is true while a certificate for backends is yet to be read, and nothing keeps it from that.
	ReadingForBackends bool
	// Problem is nil when all is well.
	Problem *towlinev1.Problem
}

// Manager keeps the certificates of one device's sites. It is safe for
// concurrent use.
type Manager struct {
	opts    Options
	store   store
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	// The queues hold the names of sites.
	loads, orders workqueue.TypedDelayingInterface[string]

	// mu guards what follows, and every site.
	mu        sync.RWMutex
	sites     map[string]*site
	authority *authority
}

// New starts a Manager, which runs until Close. It orders nothing until
// Configure names an authority.
func New(opts Options) *Manager {
	m := &Manager{
		opts:   opts,
		store:  store{secrets: opts.Secrets},
		loads:  workqueue.NewTypedDelayingQueue[string](),
		orders: workqueue.NewTypedDelayingQueue[string](),
		sites:  map[string]*site{},
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.workers.Go(func() { m.work(m.loads, parallelLoads, m.load) })
	m.workers.Go(func() { m.work(m.orders, parallelOrders, m.issue) })
	return m
}

// Close cancels all orders, and waits for issued certificates to be written.
func (m *Manager) Close() {
	m.stop()
	m.loads.ShutDown()
	m.orders.ShutDown()
	m.workers.Wait()
	m.saveAll()
}

// Configure applies the ACME settings. It is cheap when they are unchanged.
func (m *Manager) Configure(settings wire.Settings) {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.authority
	if old.is(settings) {
		return
	}
	m.authority = newAuthority(settings, m.opts, m.store)
	for name, s := range m.sites {
		if old.usable() {
			s.issuance.waiveWaits()
		}
		s.issuance.restart(s.issuance.slot)
		m.orders.Add(name)
	}
}

// Set adds a site or updates it. It is cheap when spec is unchanged.
func (m *Manager) Set(name string, spec Site) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sites[name]
	if s == nil {
		s = &site{name: name}
		m.sites[name] = s
	}
	if s.update(spec, m.opts.Pod, m.opts.StateSecret) {
		m.loads.Add(name)
	}
}

// Remove forgets a site, and cancels its order.
func (m *Manager) Remove(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.sites[name]; s != nil {
		s.update(Site{}, m.opts.Pod, m.opts.StateSecret)
		delete(m.sites, name)
	}
}

// TailnetChanged makes the sites that wait for their name ask Granted again.
func (m *Manager) TailnetChanged() {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for name, s := range m.sites {
		if s.issuance.ungranted {
			m.orders.Add(name)
		}
	}
}

// State gives a site's State, or the zero State if there is no such site.
func (m *Manager) State(name string) State {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if s := m.sites[name]; s != nil {
		return s.state(time.Now())
	}
	return State{}
}

// GetCertificate gives a site's tls.Config.GetCertificate, which picks by SNI
// and falls back to the first. It may be asked for before Set. With among, it
// picks only from the copies of those Secrets.
func (m *Manager) GetCertificate(name string, among ...towlinev1.SecretRef) func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		m.mu.RLock()
		defer m.mu.RUnlock()
		if s := m.sites[name]; s != nil {
			if cert := s.pick(hello, among, time.Now()); cert != nil {
				return &cert.Certificate, nil
			}
		}
		return nil, fmt.Errorf("%s has no certificate yet", name)
	}
}

// ClientCertificate gives the copy of a Secret that a site presents to its backends.
func (m *Manager) ClientCertificate(name string, ref towlinev1.SecretRef) (*tls.Certificate, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if s := m.sites[name]; s != nil {
		for _, sl := range s.slots {
			if sl.cert != nil && sl.copyOf != nil && *sl.copyOf == ref {
				return &sl.cert.Certificate, nil
			}
		}
	}
	return nil, fmt.Errorf("%s has no copy of TLS Secret %s yet", name, ref)
}

// work runs a step for each queued site, for up to parallel sites at once. A step
// gives the time of its next run, or the zero time if only a change calls for one.
func (m *Manager) work(queue workqueue.TypedDelayingInterface[string], parallel int, step func(*site) time.Time) {
	var running sync.WaitGroup
	defer running.Wait()
	for busy := make(chan struct{}, parallel); ; {
		busy <- struct{}{}
		name, closed := queue.Get()
		if closed {
			return
		}
		running.Go(func() {
			defer func() { <-busy }()
			defer queue.Done(name)
			m.mu.RLock()
			s := m.sites[name]
			m.mu.RUnlock()
			if s == nil || m.ctx.Err() != nil {
				return
			}
			if next := step(s); !next.IsZero() {
				queue.AddAfter(name, time.Until(next))
			}
			m.announce(s)
		})
	}
}

// announce calls Changed if the site's State is not the last one announced.
func (m *Manager) announce(s *site) {
	m.mu.Lock()
	state := s.state(time.Now())
	changed := m.sites[s.name] == s && !state.equal(s.announced)
	s.announced = state
	m.mu.Unlock()
	if changed && m.opts.Changed != nil {
		m.opts.Changed(s.name)
	}
}

// locked runs f with the sites locked.
func (m *Manager) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}
