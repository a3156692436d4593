// Package pool runs the Pods that standalone devices share, and moves devices
// into, within and out of them. Its controller keeps the Pods. A device's moves
// are made in its Exposure's reconcile, through Ensure and Vacate, so that no
// fleet is worked on twice at once.
package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/device"
	"github.com/towline-k8s/towline/internal/fleet/workload"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

const (
	// indexAssigned finds Exposures by the name of their Pod in the pool or as unassigned, and all of these as anyPod.
	indexAssigned = "poolPod"
	unassigned    = "(wanted)"
	anyPod        = "(any)"
	// Those of wide egress are under names.EgressPool alone.
	// indexHeld is the same for assignments that have not been released.
	indexHeld = "heldPoolPod"
)

// Controller keeps the pool.
type Controller struct {
	client client.Client
	// live reads past the cache, before a device is started in another place.
	live     client.Reader
	fleets   *fleet.Manager
	settings install.Pool
	// problem is what is wrong with the pool. It has no object of its own, so its devices' objects show it.
	problem, egressProblem atomic.Pointer[towlinev1.Problem]
	// exposures is the queue of the Exposure controller, once that has started.
	exposures atomic.Pointer[kube.Queue]
	// holders has, for each release under way and each Pod that it asks, the UID of the first one seen after it.
	holders sync.Map
}

// New returns a Controller, which needs Setup.
func New(c client.Client, live client.Reader, fleets *fleet.Manager, settings install.Pool) *Controller {
	return &Controller{client: c, live: live, fleets: fleets, settings: settings}
}

// Setup adds the pool's controller to mgr. With the pool off, only the remains of one wake it.
func (p *Controller) Setup(ctx context.Context, mgr ctrl.Manager) error {
	key := client.ObjectKey{Name: names.Pool}
	b := ctrl.NewControllerManagedBy(mgr).Named(names.Pool).
		Watches(&towlinev1.Exposure{}, kube.EnqueueIf(key, func(e client.Object) bool { return wire.AssignmentOf(e).Release != "" }))
	isDefault := func(class client.Object) bool { return class.GetName() == p.settings.ProxyClass }
	ofEgress := client.ObjectKey{Name: names.EgressPool}
	b = b.Watches(&tsv1.ProxyClass{}, kube.EnqueueIf(ofEgress, isDefault)).
		Watches(&towlinev1.Exposure{}, kube.EnqueueIf(ofEgress, isWide), builder.WithPredicates(predicate.Funcs{
			UpdateFunc: func(event.UpdateEvent) bool { return false },
		}))
	if p.settings.Replicas > 0 {
		b = b.Watches(&tsv1.ProxyClass{}, kube.EnqueueIf(key, isDefault)).WatchesRawSource(kube.AtStart(key))
	}
	return errors.Join(addIndexes(ctx, mgr.GetFieldIndexer()), p.fleets.WatchParts(b, names.ParentPool).Complete(reconcile.Func(p.reconcile)))
}

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	err := kube.Index(ctx, indexer, &towlinev1.Exposure{}, indexAssigned, func(e *towlinev1.Exposure) []string {
		if isWide(e) {
			return []string{names.EgressPool}
		}
		pod := wire.AssignmentOf(e).Pod
		if pod == "" && (e.Spec.Device == nil || !e.Spec.Device.Pool) {
			return nil
		}
		return []string{cmp.Or(pod, unassigned), anyPod}
	})
	if err != nil {
		return err
	}
	return kube.Index(ctx, indexer, &towlinev1.Exposure{}, indexHeld, func(e *towlinev1.Exposure) []string {
		if assignment := wire.AssignmentOf(e); assignment.Release == "" {
			return []string{assignment.Pod}
		}
		return nil
	})
}

// WatchDevices makes the Exposure controller hear of changes to the pool's Pods, and to its problem.
func (p *Controller) WatchDevices(b *builder.Builder) *builder.Builder {
	return b.Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(p.assignedTo)).
		WatchesRawSource(source.Func(func(_ context.Context, queue kube.Queue) error {
			p.exposures.Store(&queue)
			return nil
		}))
}

// assignedTo names the Exposures that run in a Pod of the pool, and those that wait for any.
func (p *Controller) assignedTo(ctx context.Context, pod client.Object) []reconcile.Request {
	if pod.GetLabels()[names.LabelParentType] != names.ParentPool {
		return nil
	}
	if pod.GetLabels()[names.LabelParent] == names.EgressPool {
		return p.indexed(ctx, names.EgressPool)
	}
	return append(p.indexed(ctx, pod.GetName()), p.indexed(ctx, unassigned)...)
}

func (p *Controller) indexed(ctx context.Context, value string) []reconcile.Request {
	return kube.Requests(ctx, p.client, &towlinev1.ExposureList{}, client.MatchingFields{indexAssigned: value})
}

func (p *Controller) setProblem(ctx context.Context, problem *towlinev1.Problem) {
	p.show(ctx, &p.problem, anyPod, problem)
}

// show stores a pool's problem and, if that has changed, reconciles the Exposures under a value of indexAssigned.
func (p *Controller) show(ctx context.Context, stored *atomic.Pointer[towlinev1.Problem], users string, problem *towlinev1.Problem) {
	changed := !ptr.Equal(stored.Swap(problem), problem)
	if queue := p.exposures.Load(); changed && queue != nil {
		for _, request := range p.indexed(ctx, users) {
			(*queue).Add(request)
		}
	}
}

// Settled reports whether a device is in a Pod of the pool that it need not leave. WatchDevices
// then tells of all that bears on it, while a move may wait for any other Pod.
func (p *Controller) Settled(e *towlinev1.Exposure) bool {
	assignment := wire.AssignmentOf(e)
	if assignment.Pod == names.EgressPool {
		return true
	}
	ordinal, assigned := names.Ordinal(names.Pool, assignment.Pod)
	return assigned && assignment.Release == "" && ordinal < p.settings.Replicas && e.Spec.Device.Pool
}

func (p *Controller) reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if req.Name == names.EgressPool {
		return p.reconcileEgress(ctx)
	}
	size, unfit, err := p.size(ctx)
	if err == nil {
		size, err = p.inUse(ctx, size)
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	if size == 0 {
		p.setProblem(ctx, unfit)
		return kube.Result(ctx, 0, p.remove(ctx, render.Pool()))
	}
	if unfit != nil {
		p.setProblem(ctx, unfit)
		return reconcile.Result{}, nil // The Pods stay as they are until their devices have left.
	}
	problem, err := p.provide(ctx, render.Pool(), size)
	if !kube.Outdated(err) {
		p.setProblem(ctx, beyondWaiting(problem, err))
	}
	return kube.Result(ctx, p.fleets.Poll(), err)
}

// beyondWaiting is what a pool's devices show of its trouble. It leaves out a wait, as they wait for the same.
func beyondWaiting(problem *towlinev1.Problem, err error) *towlinev1.Problem {
	if problem = kube.Worst(kube.Explain(err), problem); problem != nil && problem.Severity == towlinev1.Waiting {
		return nil
	}
	return problem
}

// size is the number of Pods that take devices. It is 0, with a notice, if the
// default ProxyClass asks for something that only a Pod for each device gives.
func (p *Controller) size(ctx context.Context) (int, *towlinev1.Problem, error) {
	if p.settings.Replicas == 0 || p.settings.ProxyClass == "" {
		return p.settings.Replicas, nil, nil
	}
	class := &tsv1.ProxyClass{}
	if err := p.client.Get(ctx, client.ObjectKey{Name: p.settings.ProxyClass}, class); client.IgnoreNotFound(err) != nil {
		return 0, nil, err
	}
	var setting string
	switch {
	case class.Spec.StaticEndpoints != nil:
		setting = "static endpoints"
	case class.Annotations[names.AnnotationDatapath] == wire.DatapathKernel:
		setting = "the kernel path"
	default:
		return p.settings.Replicas, nil, nil
	}
	return 0, &towlinev1.Problem{Reason: reason.PoolNotUsed, Severity: towlinev1.Notice, Message: fmt.Sprintf(
		"the device has a Pod of its own, since the default ProxyClass %q asks for %s: change that class, "+
			"or set proxyConfig.pool.replicas to 0", class.Name, setting)}, nil
}

// inUse raises a size until it includes every Pod with a device that has nowhere else to go yet.
func (p *Controller) inUse(ctx context.Context, size int) (int, error) {
	set := &appsv1.StatefulSet{}
	if err := p.client.Get(ctx, p.fleets.Key(names.Pool), set); err != nil {
		return size, client.IgnoreNotFound(err)
	}
	for n := int(ptr.Deref(set.Spec.Replicas, 0)); n > size; n-- {
		var held towlinev1.ExposureList
		err := p.client.List(ctx, &held, client.MatchingFields{indexHeld: names.Replica(names.Pool, n-1)}, client.Limit(1))
		if err != nil || len(held.Items) > 0 {
			return n, err
		}
	}
	return size, nil
}

// provide applies the pool's objects. While its ProxyClass is unusable, they stay as they are.
func (p *Controller) provide(ctx context.Context, spec render.Fleet, size int) (problem *towlinev1.Problem, err error) {
	spec.Install, spec.Replicas = p.fleets.Install, size
	if spec.Class, err = p.fleets.ReadyClass(ctx, p.settings.ProxyClass); err != nil {
		return nil, err
	}
	ledger, err := device.LoadLedger(ctx, p.client, p.client, spec)
	if err != nil {
		return nil, err
	}
	pods := p.fleets.Workloads.Fleet(spec)
	if err := pods.CheckNames(ctx); err != nil {
		return nil, err
	}
	if err := ledger.Open(ctx, ""); err != nil {
		return nil, err
	}
	var config wire.Config
	config.Settings.Metrics, config.Settings.Debug = spec.Probes()
	secret, role := spec.PoolConfig(), spec.PoolRole()
	if err := config.WriteTo(secret, wire.GroupConfigKeys); err != nil {
		return nil, err
	}
	err = kube.Apply(ctx, p.client, secret, spec.ServiceAccount(), role, render.Binding(role, spec.Name))
	if err != nil {
		return nil, err
	}
	observed, err := p.fleets.Observe(ctx, spec.Name)
	if err != nil {
		return nil, err
	}
	problem, err = pods.EnsureStatefulSet(ctx, observed, workload.Options{})
	return kube.Worst(problem, pods.EnsureMetrics(ctx)), cmp.Or(err, pods.EnsureBudget(ctx, observed))
}

func (p *Controller) remove(ctx context.Context, spec render.Fleet) error {
	spec.Install = p.fleets.Install
	// The ledger is made first and goes last.
	if err := p.client.Get(ctx, p.fleets.Key(names.Ledger(spec.Name)), &corev1.ConfigMap{}); err != nil {
		return client.IgnoreNotFound(err)
	}
	if err := p.fleets.Workloads.Fleet(spec).DeleteNamed(ctx, spec.PoolConfig()); err != nil {
		return err
	}
	return p.fleets.Teardown(ctx, fleet.Spec{Fleet: spec}, "")
}
