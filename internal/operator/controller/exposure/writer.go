package exposure

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/wait"
)

// stage is a state that a new Exposure passes through. Writing each would cost
// a call, and an event or a condition on the user's object besides.
type stage int

const (
	noStage stage = iota
	// awaitingReports is new egress on a group, which some replica has yet to report.
	awaitingReports
	// awaitingRBAC is a new shared address whose issuer may not read its certificate's Secret yet.
	awaitingRBAC
	// awaitingFirstReplica is a new shared address in the usual waits, such as for its certificate.
	awaitingFirstReplica
	// awaitingOtherReplicas is a new shared address that only some replicas serve.
	awaitingOtherReplicas
	// awaitingApproval is a new route that Headscale is still storing. That takes two of its batches, of 500 ms each.
	awaitingApproval
	// awaitingClients is a new route that is approved. Headscale tells clients every 800 ms, and a standby never.
	awaitingClients
)

// statusWriter writes statuses, and debounces those of a stage: they are written only if the stage lasts.
// All that it remembers is about new Exposures, and losing that costs at most one more delay.
type statusWriter struct {
	client client.Client
	// canRead reports whether a fleet has the right to read a certificate Secret.
	canRead func(ctx context.Context, fleet, secret string) bool
	// delays has how long each stage may stay unwritten.
	delays map[stage]time.Duration

	mu      sync.Mutex
	pending map[string]*pendingStatus // by Exposure name
}

// pendingStatus is what is known of an Exposure while it is in a stage.
type pendingStatus struct {
	uid       types.UID
	fleet     string
	deadlines map[stage]time.Time
	// unwritten, if set, is to replace the status stored.
	unwritten, stored *towlinev1.ExposureStatus
}

func newStatusWriter(
	c client.Client, scale wait.Scale, canRead func(context.Context, string, string) bool,
) *statusWriter {
	delays := map[stage]time.Duration{
		awaitingReports:       3 * time.Second,
		awaitingRBAC:          10 * time.Second,
		awaitingFirstReplica:  scale.Of(20 * time.Second),
		awaitingOtherReplicas: 5 * time.Second,
		awaitingApproval:      1200 * time.Millisecond,
		awaitingClients:       time.Second,
	}
	return &statusWriter{client: c, canRead: canRead, delays: delays, pending: map[string]*pendingStatus{}}
}

// write stores as much of a status as is due. It gives the time until the rest is, or 0.
// own is the operator's own problem, with which nothing is a usual wait.
func (w *statusWriter) write(
	ctx context.Context, e *towlinev1.Exposure, replicas state.Replicas,
	status towlinev1.ExposureStatus, own *towlinev1.Problem,
) (time.Duration, error) {
	// This comes before the look at the Roles, so that a change to them in between finds the Exposure.
	w.edit(e, func(p *pendingStatus) { p.unwritten, p.stored = new(status), new(e.Status) })
	if left := w.withheld(ctx, e, replicas, status); left > 0 {
		return left, nil
	}
	w.edit(e, func(p *pendingStatus) { p.unwritten, p.stored = nil, nil })

	current := noStage
	if own == nil {
		current = startStage(e, replicas, status)
	}
	left := w.timeLeft(e, current)
	if left == 0 && status.Routed && status.Published && !e.Status.Published {
		if left = w.timeLeft(e, awaitingClients); left > 0 {
			current = awaitingClients
		}
	}
	if left > 0 {
		// Proxies need the address and the certificate's name now. Only users read the rest.
		status.Serving, status.Published, status.CertificateExpiry, status.Problem = 0, false, nil, nil
	}
	err := kube.UpdateStatus(ctx, w.client, e, func() { e.Status = status })
	if err == nil && current == noStage {
		w.forget(e.Name)
	}
	return left, err
}

// withheld gives the time for which none of a status is to be written, or 0. Until
// then there is nothing to provide either, so egress gets its endpoints in one write.
func (w *statusWriter) withheld(
	ctx context.Context, e *towlinev1.Exposure, replicas state.Replicas, status towlinev1.ExposureStatus,
) time.Duration {
	switch {
	case e.DeletionTimestamp != nil:
	case awaitsReports(e, replicas):
		return w.timeLeft(e, awaitingReports)
	case awaitsApproval(e, replicas):
		return w.timeLeft(e, awaitingApproval)
	case namesFirstIssuer(e, replicas, status) && !w.canRead(ctx, e.Spec.Fleet, status.Certificates[0].Secret):
		return w.timeLeft(e, awaitingRBAC)
	}
	return 0
}

// awaitsReports reports whether new egress on a group is about to be in the
// report of a running replica. Proxies need nothing from its status.
func awaitsReports(e *towlinev1.Exposure, replicas state.Replicas) bool {
	if e.Status.ObservedGeneration != 0 || e.Spec.Egress == nil || e.Spec.Device != nil {
		return false
	}
	return slices.ContainsFunc(replicas.Running(), func(r state.Replica) bool {
		_, reported := r.Entry(e)
		return !reported
	})
}

// awaitsApproval reports whether a replica advertises a route of which nothing is shown yet.
// A look at the control plane that came too soon would put off the next by seconds.
func awaitsApproval(e *towlinev1.Exposure, replicas state.Replicas) bool {
	return e.Status.Routed && !e.Status.Published && e.Status.Problem == nil &&
		slices.ContainsFunc(replicas.Running(), func(r state.Replica) bool {
			entry, _ := r.Entry(e)
			return entry.Serving
		})
}

// namesFirstIssuer reports whether a status is the first to have a shared address, and tells
// a replica to order its certificate. A replica that may not read the Secret would ask again
// and again, and each refusal is a line in the cluster's audit log. It is false for what has
// no record but the status: a failure, a route, or the copy of a user's key.
func namesFirstIssuer(e *towlinev1.Exposure, replicas state.Replicas, status towlinev1.ExposureStatus) bool {
	first := len(e.Status.Addresses) == 0 && len(status.Addresses) > 0 && status.ObservedGeneration == e.Generation
	ordered := len(status.Certificates) == 1 && status.Certificates[0].Issuer != ""
	return first && ordered && !status.Routed && isWait(status.Problem) && !replicas.Inherited()
}

// startStage is the stage of a shared address that has shown nothing yet, and only waits for replicas.
func startStage(e *towlinev1.Exposure, replicas state.Replicas, status towlinev1.ExposureStatus) stage {
	shown := e.Status.Published || e.Status.Serving != 0 || e.Status.Problem != nil
	// What Tailscale's operator has published is not new, though its Exposure is.
	isNew := e.Spec.Shared != nil && e.DeletionTimestamp == nil && !shown && !replicas.Inherited()
	awaited := func(r state.Replica) bool {
		entry, _ := r.Entry(e)
		return !entry.Serving
	}
	switch {
	case !isNew, len(status.Addresses) == 0, !isWait(status.Problem), !slices.ContainsFunc(replicas.Running(), awaited):
		return noStage
	case status.Serving > 0:
		return awaitingOtherReplicas
	}
	return awaitingFirstReplica
}

// timeLeft gives what remains of a stage's delay, which begins with the first call for it.
func (w *statusWriter) timeLeft(e *towlinev1.Exposure, s stage) (left time.Duration) {
	if s == noStage {
		return 0
	}
	w.edit(e, func(p *pendingStatus) {
		if p.deadlines[s].IsZero() {
			p.deadlines[s] = time.Now().Add(w.delays[s])
		}
		left = max(time.Until(p.deadlines[s]), 0)
	})
	return left
}

// latest gives the status that is waiting to be written, or else the stored one.
func (w *statusWriter) latest(e *towlinev1.Exposure) towlinev1.ExposureStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.pending[e.Name]; p != nil && p.uid == e.UID && reflect.DeepEqual(p.stored, &e.Status) {
		return *p.unwritten.DeepCopy()
	}
	return *e.Status.DeepCopy()
}

// hasUnwritten reports whether an Exposure's parts are made, and only its status is to come.
func (w *statusWriter) hasUnwritten(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.pending[name]
	return p != nil && p.unwritten != nil
}

// unwrittenOn names a fleet's Exposures whose status is waiting to be written.
func (w *statusWriter) unwrittenOn(fleet string) (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, p := range w.pending {
		if p.unwritten != nil && p.fleet == fleet {
			names = append(names, name)
		}
	}
	return names
}

func (w *statusWriter) edit(e *towlinev1.Exposure, change func(*pendingStatus)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.pending[e.Name]
	if p == nil || p.uid != e.UID {
		p = &pendingStatus{uid: e.UID, deadlines: map[stage]time.Time{}}
		w.pending[e.Name] = p
	}
	p.fleet = e.Spec.Fleet
	change(p)
}

func (w *statusWriter) forget(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.pending, name)
}
