// Package wide serves TailnetEgress in a Pod of the egress pool. An Egress is one object on its own device,
// with its forward proxy. The Hub has what they share: the peers' ports, and who calls from which address.
// A flow gets through only from a listed Pod, only to what the object matches, and only through the tailnet.
package wide

import (
	"context"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/egress"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/wait"
)

// tick is how often a Hub asks whether an operator is at work, and tries ports that it could not open.
const tick = time.Second

// Options configure a Hub.
type Options struct {
	// Addresses are the Pod's. Each port is opened on all of them.
	Addresses []netip.Addr
	// CallersCurrent reports whether the lists of callers are being kept up to date. It must not block.
	CallersCurrent func() bool
	Scale          wait.Scale
	Log            logr.Logger
}

// Hub is safe for concurrent use.
type Hub struct {
	options Options
	// beyondPod passes the addresses that are neither the Pod's nor a platform's.
	beyondPod func(netip.Addr) bool
	drain     *egress.Drain
	callers   *callers
	ports     *peerPorts
	current   atomic.Bool
	// patience is how long a connection from an unknown address waits for the lists.
	patience time.Duration

	unclaimed    atomic.Int64
	logUnclaimed rate.Sometimes

	mu      sync.Mutex
	members map[string]*Egress
}

// NewHub returns a Hub, which the caller must Run.
func NewHub(o Options) *Hub {
	h := &Hub{options: o, beyondPod: l4.PodGuard(o.Addresses...), callers: newCallers(), patience: callerPatience,
		logUnclaimed: rate.Sometimes{Interval: 10 * time.Second}, members: map[string]*Egress{}}
	h.ports = newPeerPorts(h)
	h.drain = egress.NewDrain(egress.DrainOptions{Addresses: o.Addresses, Services: h.services, Scale: o.Scale, Log: o.Log})
	return h
}

// Run closes the peers' ports when the context ends.
func (h *Hub) Run(ctx context.Context) {
	defer h.ports.close()
	for {
		current := h.options.CallersCurrent()
		if changed := h.current.Swap(current) != current; h.ports.retry() || changed {
			h.tellMembers()
		}
		if wait.Sleep(ctx, h.options.Scale.Of(tick)) != nil {
			return
		}
	}
}

// SetPorts opens the ports that one of the peers' Services leads to, and closes those that it led to before.
func (h *Hub) SetPorts(service string, ports []wire.PeerPort) {
	if h.ports.set(service, ports) {
		h.tellMembers()
	}
}

// PreStop is the Pod's pre-stop hook.
func (h *Hub) PreStop(w http.ResponseWriter, r *http.Request) { h.drain.PreStop(w, r) }

// Unclaimed counts the flows to peers' ports that no Egress would carry.
func (h *Hub) Unclaimed() int64 { return h.unclaimed.Load() }

// PodAt gives the namespace and name of the caller at an address, or "".
func (h *Hub) PodAt(addr netip.Addr) string {
	pod, _ := h.callers.at(addr)
	return pod
}

// services is for egress.DrainOptions. All members name the same one.
func (h *Hub) services() map[string]int {
	h.mu.Lock()
	defer h.mu.Unlock()
	services := map[string]int{}
	for _, e := range h.members {
		if address := e.spec.Load().healthAddress; address != "" {
			services[address] = wire.EgressPoolSize
		}
	}
	return services
}

func (h *Hub) tellMembers() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, e := range h.members {
		e.changed()
	}
}
