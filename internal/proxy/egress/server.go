// Package egress lets Pods reach tailnet targets: it listens on the proxy
// Pod's addresses and relays each flow into the tailnet, and nowhere else.
package egress

import (
	"context"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"k8s.io/utils/ptr"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/kernel"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// portDrain keeps a port that has moved open while kube-proxy and DNS catch up.
	portDrain = time.Minute
	// ListenRetry is the wait before a port that could not be opened is tried again.
	ListenRetry = 2 * time.Second
)

// Tailnet is what egress needs from the proxy's device. Resolve and Routed
// answer from memory; each is called once for each Exposure on every Refresh.
type Tailnet interface {
	// Dial connects through the tailnet, over "tcp" or "udp". It must fail
	// rather than use the ordinary network. It should return the stack's own
	// connection, not a wrapper.
	Dial(ctx context.Context, network string, to netip.AddrPort) (net.Conn, error)
	// Resolve gives the addresses of the peer, else the Tailscale Service or
	// other record, with this name: lower case, no final dot. 4via6 names are
	// resolved by this package.
	Resolve(fqdn string) []netip.Addr
	// Routed reports whether a peer, or an accepted route, covers addr.
	Routed(addr netip.Addr) bool
}

// Options configure a Server.
type Options struct {
	Tailnet Tailnet
	Engine  *l4.Engine
	// Kernel forwards what it can in the Engine's place. It may be nil.
	Kernel *kernel.Path
	// Addresses are the Pod's addresses. Each port is opened on all of them.
	Addresses []netip.Addr
	// Redirect forwards undeclared ports too, for a private fleet. It needs
	// NET_ADMIN, and the device on wire.EgressWireGuardPort.
	Redirect bool
	// Changed is called when some State has changed other than through Set or
	// Remove. It must neither block nor call the Server. It may be nil.
	Changed func()
	Scale   wait.Scale
	Log     logr.Logger
}

// State is how one Exposure fares on this Pod.
type State struct {
	// Serving is true while its ports are open and its target has a route.
	Serving bool
	Problem *towlinev1.Problem
}

// Server serves a fleet's egress Exposures. It is safe for concurrent use.
type Server struct {
	options Options
	leaving *Drain

	mu        sync.Mutex
	closed    bool
	exposures map[string]*exposure
	// removed holds Exposures whose flows are still draining.
	removed   map[string]*exposure
	listeners map[socket]*listener
}

// New returns a Server with nothing to serve.
func New(o Options) *Server {
	if o.Changed == nil {
		o.Changed = func() {}
	}
	s := &Server{
		options:   o,
		exposures: map[string]*exposure{},
		removed:   map[string]*exposure{},
		listeners: map[socket]*listener{},
	}
	s.leaving = NewDrain(DrainOptions{Addresses: o.Addresses, Services: s.services, Scale: o.Scale, Log: o.Log})
	return s
}

// PreStop is the Pod's pre-stop hook.
func (s *Server) PreStop(w http.ResponseWriter, r *http.Request) { s.leaving.PreStop(w, r) }

// services is for DrainOptions.Services.
func (s *Server) services() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	services := map[string]int{}
	// One that has just moved to another group may still send traffic here.
	for _, e := range slices.AppendSeq(slices.Collect(maps.Values(s.exposures)), maps.Values(s.removed)) {
		if e.healthAddress != "" && e.state().Serving {
			services[e.healthAddress] = e.replicas
		}
	}
	return services
}

// Set starts or updates an Exposure, which must have Spec.Egress. Call it on
// status changes too, which the pre-stop hook reads. Its cost does not depend
// on the other Exposures, and it disturbs no open TCP connection.
func (s *Server) Set(obj *towlinev1.Exposure) State {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return State{}
	}
	e := s.exposures[obj.Name]
	if e == nil {
		e = s.admit(obj.Name)
	}
	e.read(obj)
	e.follow(s.options.Tailnet)
	s.listen(e)
	return e.state()
}

// Amend applies an edit to an Exposure that is still draining after Remove. It opens no port.
func (s *Server) Amend(obj *towlinev1.Exposure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.removed[obj.Name]
	if e == nil {
		return
	}
	e.read(obj)
	e.follow(s.options.Tailnet)
	s.retire(e)
	s.offload(e)
}

// admit makes a new exposure, or brings back one that is still draining.
func (s *Server) admit(name string) *exposure {
	e := s.removed[name]
	if e == nil {
		e = newExposure(name, s.options, &s.leaving.Arrivals)
	}
	e.expiry.stop()
	delete(s.removed, name)
	s.exposures[name] = e
	return e
}

// Remove stops serving an Exposure. Its ports and flows last for a short drain.
func (s *Server) Remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.exposures[name]
	if e == nil {
		return
	}
	delete(s.exposures, name)
	s.removed[name] = e
	e.retry.stop()
	for _, l := range e.open {
		s.drain(l)
	}
	s.after(&e.expiry, s.options.Scale.Of(portDrain), func() {
		delete(s.removed, name)
		e.close()
	})
}

// Refresh finds every target again. Call it when peers, names or routes change.
func (s *Server) Refresh() {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed := false
	for _, e := range s.exposures {
		moved, differs := e.follow(s.options.Tailnet)
		if moved {
			before := e.rulesProblem
			s.offload(e)
			differs = differs || !ptr.Equal(before, e.rulesProblem)
		}
		changed = changed || differs
	}
	if changed {
		s.options.Changed()
	}
}

// Close closes every port and ends every flow.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, l := range s.listeners {
		s.closeListener(l)
	}
	for _, group := range []map[string]*exposure{s.exposures, s.removed} {
		for _, e := range group {
			e.close()
		}
		clear(group)
	}
}

// timer is a pending call that runs, and is stopped, under the Server's lock.
type timer struct{ pending *time.Timer }

func (t *timer) stop() {
	if t.pending != nil {
		t.pending.Stop()
		t.pending = nil
	}
}

// after schedules f on t, unless t is already pending.
func (s *Server) after(t *timer, d time.Duration, f func()) {
	if t.pending != nil {
		return
	}
	var this *time.Timer
	this = time.AfterFunc(d, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if t.pending == this {
			t.pending = nil
			f()
		}
	})
	t.pending = this
}
