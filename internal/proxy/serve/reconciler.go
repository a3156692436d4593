package serve

import (
	"context"
	"reflect"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/health"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

// event is a kind of work for the reconciler.
type event int

const (
	exposureChanged event = iota
	deviceChanged
	tailnetChanged
	egressChanged
	listingDone
	startupCheckDue
	drainStarted
)

// work is one item in the queue, which merges equal ones.
type work struct {
	event    event
	exposure string
}

// observation is the last that the watch said about an Exposure.
type observation struct {
	object *towlinev1.Exposure
	// left is when it left the watch, or zero.
	left time.Time
}

// reconciler applies Exposures one at a time, on one goroutine. Nothing that
// it calls waits for the network.
type reconciler struct {
	*Device
	queue workqueue.TypedDelayingInterface[work]

	mu           sync.Mutex
	observations map[string]observation

	status   *node.Status
	served   map[string]*served
	startup  startup
	draining bool
}

func newReconciler(d *Device) *reconciler {
	return &reconciler{
		Device:       d,
		queue:        workqueue.NewTypedDelayingQueue[work](),
		observations: map[string]observation{},
		status:       &node.Status{},
		served:       map[string]*served{},
		startup:      startup{pending: map[string]bool{}},
	}
}

func (r *reconciler) notify(e event)      { r.queue.Add(work{event: e}) }
func (r *reconciler) enqueue(name string) { r.queue.Add(work{exposure: name}) }

func (r *reconciler) enqueueAfter(name string, delay time.Duration) {
	r.queue.AddAfter(work{exposure: name}, delay)
}

// SetExposure adds an Exposure, or updates it. It does not block.
func (d *Device) SetExposure(e *towlinev1.Exposure) { d.reconciler.record(observation{object: e}) }

// RemoveExposure is for one that has been deleted or has moved away. It is served while its clients move.
func (d *Device) RemoveExposure(e *towlinev1.Exposure) {
	d.reconciler.record(observation{object: e, left: time.Now()})
}

// MarkListed says that every Exposure which existed at the start has been set. The Device is not ready before.
func (d *Device) MarkListed() { d.reconciler.notify(listingDone) }

func (r *reconciler) record(s observation) {
	r.mu.Lock()
	r.observations[s.object.Name] = s
	r.mu.Unlock()
	r.enqueue(s.object.Name)
}

func (r *reconciler) run(ctx context.Context) {
	context.AfterFunc(ctx, r.queue.ShutDown)
	r.notify(deviceChanged)
	for {
		item, stopped := r.queue.Get()
		if stopped || ctx.Err() != nil {
			break
		}
		r.handle(item)
		r.queue.Done(item)
		r.updateHealth()
	}
	for name, s := range r.served {
		r.reach.Forget(name)
		s.handler.close()
		s.binding.release()
	}
}

func (r *reconciler) handle(item work) {
	switch item.event {
	case exposureChanged:
		r.startup.note(item.exposure, r.reconcile(item.exposure))
	case deviceChanged:
		r.followDevice()
	case tailnetChanged:
		r.egress.Refresh()
		if r.host.Wide != nil {
			r.enqueueWhere(func(*served) bool { return true })
		}
	case egressChanged:
		r.enqueueWhere(func(s *served) bool { return s.shape.kind == kindEgress })
	case listingDone:
		r.startup.listed = true
	case drainStarted:
		r.draining = true
	case startupCheckDue: // only the probes need another look
	}
}

// followDevice revisits the Exposures that a change of the device's status bears on.
func (r *reconciler) followDevice() {
	old, now := r.status, r.lapses.addTo(r.node.Status())
	r.status = now
	device := now.Device
	if device.Problem == nil && now.Notice != nil {
		if device.Problem = new(*now.Notice); r.holdsRollout() {
			device.Problem.Severity = towlinev1.Failure
		}
	}
	r.report.SetDevice(device)
	r.certs.TailnetChanged()
	all := old.Running != now.Running || old.Instance != now.Instance || !reflect.DeepEqual(old.Notice, now.Notice)
	if all {
		r.startup.progress = time.Now()
	}
	r.enqueueWhere(func(s *served) bool { return all || s.binding.affected(old, now) })
}

func (r *reconciler) enqueueWhere(match func(*served) bool) {
	for name, s := range r.served {
		if match(s) {
			r.enqueue(name)
		}
	}
}

// holdsRollout reports whether the Pod serves from a cached map and must stay unready. A new Pod's image or
// settings may be why it cannot log in, and the clients of a shared address cannot be sent to another replica.
func (r *reconciler) holdsRollout() bool {
	return r.status.Inherited || r.status.Cached && r.startup.shared
}

func (r *reconciler) updateHealth() {
	state := health.State{HasAddress: len(r.status.Own) > 0, Draining: r.draining}
	switch {
	case r.status.Problem != nil:
		state.NotReady = r.status.Problem.Message
	case !r.status.Running:
		state.NotReady = "starting"
	case r.holdsRollout():
		state.NotReady = "serving from the cached network map until the control plane answers"
	default:
		if done, retry := r.startup.finished(time.Now()); !done {
			state.NotReady = "not all Exposures can take over traffic yet"
			r.queue.AddAfter(work{event: startupCheckDue}, retry)
		}
	}
	r.opts.OnHealth(state)
}

// reconcile brings one Exposure in line with its last observation, and reports
// whether it has got as far as it will without outside help.
func (r *reconciler) reconcile(name string) (settled bool) {
	r.mu.Lock()
	seen, known := r.observations[name]
	r.mu.Unlock()
	if !known {
		return true
	}
	if e := r.wanted(seen); e != nil {
		return r.serve(e)
	}

	withdrawn := r.retire(seen.object)
	if !withdrawn {
		return true
	}
	if e := seen.object; seen.left.IsZero() && e.DeletionTimestamp == nil {
		// It waits for an address, and the operator knows why.
		r.report.Set(name, wire.Entry{Revision: wire.Revision(e)})
		return true
	}
	r.report.Remove(name)
	if !seen.left.IsZero() && r.served[name] == nil {
		r.forget(seen)
	}
	return true
}

// wanted gives what should be served for an observation, or nil.
func (r *reconciler) wanted(seen observation) *towlinev1.Exposure {
	e := seen.object
	if e.DeletionTimestamp != nil || e.Spec.Shared != nil && len(e.Status.Addresses) == 0 {
		return nil
	}
	if seen.left.IsZero() {
		return e
	}
	// It has moved to another fleet, which needs time to take over.
	remaining := r.host.Scale.Of(DrainTime) - time.Since(seen.left)
	if remaining <= 0 || r.served[e.Name] == nil {
		return nil
	}
	r.enqueueAfter(e.Name, remaining)
	e = e.DeepCopy()
	e.Status.Certificates = withoutIssuer(e.Status.Certificates)
	return e
}

func (r *reconciler) forget(seen observation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.observations[seen.object.Name] == seen {
		delete(r.observations, seen.object.Name)
	}
}
