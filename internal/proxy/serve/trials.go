package serve

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/egress"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/l7"
	"github.com/towline-k8s/towline/internal/proxy/reach"
)

const (
	// trialTimeout is as long as a request waits for a backend's connection.
	trialTimeout = 5 * time.Second
	// maxAttempts bounds the addresses of one backend that are tried.
	maxAttempts = 16
)

// trialSlots bounds the trials that the process runs at once.
var trialSlots = make(chan struct{}, 32)

// ServeTrial is a health.Trials. A wrong UID gets the same answer as an Exposure that does not exist.
func (d *Device) ServeTrial(w http.ResponseWriter, r *http.Request, name string, uid types.UID, trial wire.Trial) {
	e := d.reconciler.observed(name)
	if e == nil || subtle.ConstantTimeCompare([]byte(e.UID), []byte(uid)) != 1 {
		http.NotFound(w, r)
		return
	}
	select {
	case trialSlots <- struct{}{}:
		defer func() { <-trialSlots }()
	case <-r.Context().Done():
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), trialTimeout)
	defer cancel()
	switch argument := r.URL.Query().Get(wire.TrialArgument); trial {
	case wire.TrialDial:
		writeJSON(w, d.tryBackend(ctx, e, argument))
	case wire.TrialDecide:
		var asked wire.Request
		if err := json.Unmarshal([]byte(argument), &asked); err != nil {
			http.Error(w, "the argument is not a request in JSON", http.StatusBadRequest)
			return
		}
		writeJSON(w, d.decide(e, asked))
	default:
		http.NotFound(w, r)
	}
}

func writeJSON[T any](w http.ResponseWriter, answer T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // The caller has left.
}

// observed gives the last version of an Exposure that is still this fleet's, or nil.
func (r *reconciler) observed(name string) *towlinev1.Exposure {
	r.mu.Lock()
	defer r.mu.Unlock()
	if seen := r.observations[name]; seen.left.IsZero() {
		return seen.object
	}
	return nil
}

// tryBackend connects to one of an Exposure's own TCP backends, with the dialler and the guard that its traffic passes.
func (d *Device) tryBackend(ctx context.Context, e *towlinev1.Exposure, id string) []wire.Attempt {
	backend, found := tcpBackend(e.Spec, id)
	if !found {
		return nil
	}
	if e.Spec.Egress != nil {
		return d.tryTarget(ctx, egress.AddressesOf(d.node, *e.Spec.Egress), uint16(backend.Port))
	}
	if e.Spec.WideEgress != nil && d.host.Wide != nil {
		return d.tryTarget(ctx, d.host.Wide.Sample(e.Name, uint16(backend.Port)), uint16(backend.Port))
	}
	if backend.NodeLocal && len(backend.Endpoints) > 0 {
		backend.Addresses = nil
	}
	var addresses []netip.AddrPort
	for _, text := range slices.Concat(backend.Addresses, backend.Endpoints) {
		if address, err := netip.ParseAddrPort(text); err == nil && len(addresses) < maxAttempts {
			addresses = append(addresses, address)
		}
	}
	return attemptAll(addresses, func(address netip.AddrPort) (wire.Outcome, error) {
		conn, err := d.flows.Dial(ctx, l4.TCP, address)
		if err != nil {
			return outcomeOf(err), err
		}
		defer conn.Close()
		if err := l7.Handshake(ctx, conn, backend); err != nil {
			return wire.HandshakeFailed, err
		}
		return wire.Connected, nil
	})
}

// tryTarget gives one Attempt, since a flow takes whichever of the target's addresses answers.
func (d *Device) tryTarget(ctx context.Context, addrs []netip.Addr, port uint16) []wire.Attempt {
	var addresses []netip.AddrPort
	for _, addr := range addrs {
		addresses = append(addresses, netip.AddrPortFrom(addr, port))
	}
	ctx, answered := context.WithCancel(ctx)
	defer answered()
	attempts := attemptAll(addresses, func(address netip.AddrPort) (wire.Outcome, error) {
		conn, err := d.node.Dial(ctx, string(l4.TCP), address)
		if err != nil {
			return outcomeOf(err), err
		}
		answered()
		_ = conn.Close()
		return wire.Connected, nil
	})
	best := max(0, slices.IndexFunc(attempts, func(a wire.Attempt) bool { return a.Outcome == wire.Connected }))
	return attempts[best:min(best+1, len(attempts))]
}

func tcpBackend(spec towlinev1.ExposureSpec, id string) (towlinev1.Backend, bool) {
	for port, backend := range wire.BackendPorts(spec) {
		if port.Protocol == corev1.ProtocolTCP && wire.BackendID(backend) == id {
			return backend, true
		}
	}
	return towlinev1.Backend{}, false
}

func attemptAll(addresses []netip.AddrPort, try func(netip.AddrPort) (wire.Outcome, error)) []wire.Attempt {
	attempts := make([]wire.Attempt, len(addresses))
	var trying sync.WaitGroup
	for i, address := range addresses {
		trying.Go(func() {
			outcome, err := try(address)
			if attempts[i] = (wire.Attempt{Address: address, Outcome: outcome}); err != nil {
				attempts[i].Error = err.Error()
			}
		})
	}
	trying.Wait()
	return attempts
}

func outcomeOf(err error) wire.Outcome {
	if reach.Refused(err) {
		return wire.Refused
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return wire.TimedOut
	}
	return wire.Unreachable
}
