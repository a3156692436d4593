// Package source follows users' Services, Ingresses, Gateways, Connectors and
// kube-apiserver ProxyGroups. It keeps one Exposure for each, and shows that
// Exposure's status on the object. The kinds differ only in how they translate
// and report: moves, renames and cleanup are the same for all.
package source

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/operator/controller/egress"
	"github.com/towline-k8s/towline/internal/translate"
)

// finalizersOf gives all that Towline, or Tailscale's operator before it, puts
// on a source for its Exposures. A ProxyGroup's other finalizer is its fleet's.
func finalizersOf(obj client.Object) []string {
	if _, isGroup := obj.(*tsv1.ProxyGroup); isGroup {
		return []string{names.FinalizerAPIServer}
	}
	return []string{names.Finalizer, names.FinalizerGroupIngress, names.FinalizerGroupService}
}

// shared is what the reconcilers of all kinds have in common.
type shared struct {
	client client.Client
	// live reads the kinds that are not cached.
	live     dynamic.Interface
	fleets   *fleet.Manager
	egress   *egress.Manager
	defaults translate.Defaults
	// reserved has the domains of the Ingresses that are between two Exposures.
	reserved *cache.Expiring
	// created has the names of new Exposures that the cache has not shown yet.
	created  *cache.Expiring
	resolver resolver
	// listed has the recent answers of live and resolver.
	listed    *cache.Expiring
	waiting   waitlist
	verdicts  *Verdicts
	unwritten *kube.Unwritten
}

// recheck is how soon an object is looked at again when no event would bring it back.
func (s *shared) recheck() time.Duration { return s.fleets.Poll() / 3 }

// kind is what differs between Services, Ingresses, Gateways, Connectors and kube-apiserver groups.
type kind[T client.Object] struct {
	name      towlinev1.SourceKind
	empty     T
	translate func(T, *cachedCluster) translate.Result
	// show puts an outcome in the object's status, which the caller stores.
	show func(T, outcome)
	// annotated is true for a kind without conditions, whose problem goes in an annotation.
	annotated bool
}

type reconciler[T client.Object] struct {
	*shared
	kind kind[T]
	// objects reads and writes the objects of this kind.
	objects client.Client
	events  *kube.Events
}

// plan is what an object asks for, within what its control plane allows.
type plan struct {
	translate.Result
	// ignored is true for an object that asks for nothing, and has nothing of ours.
	ignored bool
	// foreign is true for an object of a second install.
	foreign bool
	// unwatched is true if the translation rests on something that is not watched.
	unwatched bool
	// unchecked says why the control plane could not be asked, if Spec needs its consent.
	unchecked error
}

// placement is how an object's Exposures stand to what it asks for.
type placement struct {
	// current is the Exposure that the object asks for or, while the object
	// cannot have that one, the one that still serves it. It may be nil.
	current *towlinev1.Exposure
	// retired are the object's other Exposures, which are to go.
	retired []*towlinev1.Exposure
	// blocked says why the object cannot have the Exposure that it asks for.
	blocked *towlinev1.Problem
	// polled is true if some of this can change with no event.
	polled bool
}

// outcome is where an object stands.
type outcome struct {
	plan
	placement
	// existing are the Exposures that the object had, the oldest first.
	existing []*towlinev1.Exposure
	// failure is the first error of a step, which did not stop the others.
	failure error
	// unwritten says why the status of one of the Exposures is out of date.
	unwritten *towlinev1.Problem
}

func (r *reconciler[T]) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	r.waiting.remove(r.source(req))
	existing, err := r.exposuresOf(ctx, r.source(req).String())
	if err != nil {
		return reconcile.Result{}, err
	}
	if !r.fleets.Watches(req.Namespace) {
		return kube.Result(ctx, 0, r.freeze(ctx, req.NamespacedName, existing))
	}
	obj := r.kind.empty.DeepCopyObject().(T)
	err = r.objects.Get(ctx, req.NamespacedName, obj)
	if apierrors.IsNotFound(err) {
		// It went without its finalizer.
		r.events.Forget(req.NamespacedName)
		r.verdicts.set(r.source(req), nil)
		return kube.Result(ctx, 0, r.retire(ctx, existing, nil))
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	o, err := r.sync(ctx, obj, existing)
	if !kube.Outdated(err) && ctx.Err() == nil {
		o.failure = cmp.Or(o.failure, err)
		r.verdicts.set(r.source(req), o.verdict())
		r.recordEvents(obj, o)
		if r.kind.annotated && !o.foreign {
			err = cmp.Or(err, annotate(ctx, r.objects, obj, o))
		}
	}
	return kube.Result(ctx, r.poll(o), err)
}

func (r *reconciler[T]) source(req reconcile.Request) towlinev1.Source {
	return towlinev1.Source{Kind: r.kind.name, Namespace: req.Namespace, Name: req.Name}
}

// sync takes an object and its Exposures through the steps. An error from one ends it.
func (r *reconciler[T]) sync(ctx context.Context, obj T, existing []*towlinev1.Exposure) (outcome, error) {
	want, err := r.translate(ctx, obj, existing)
	if err != nil {
		// Its findings may rest on the look-up that failed.
		want.Result = translate.Result{Form: want.Form}
	}
	for _, e := range existing {
		err = cmp.Or(err, kube.Claim(ctx, r.client, e))
	}
	if err != nil {
		return outcome{plan: want, placement: keepServing(existing)}, err
	}
	o, err := r.apply(ctx, obj, want, existing)
	if err != nil {
		return o, err
	}
	return o, r.report(ctx, obj, o)
}

// poll is the time until the next reconcile, or 0 to wait for an event.
func (s *shared) poll(o outcome) time.Duration {
	// No event tells of an edit to a tailnet's policy.
	awaitsPolicy := func(f translate.Finding) bool {
		return f.Reason == translate.ReasonTagNotOwned && f.Level == translate.Error
	}
	switch {
	case o.polled, o.unwatched, slices.ContainsFunc(o.Findings, awaitsPolicy):
		return s.recheck()
	case len(o.Findings) > 0 || o.problem() != nil:
		return kube.Reminder
	}
	return 0
}

// translate only reads. Its error is that of a look-up, after which the plan must not be applied.
func (r *reconciler[T]) translate(ctx context.Context, obj T, existing []*towlinev1.Exposure) (want plan, err error) {
	cluster := &cachedCluster{shared: r.shared, ctx: ctx, existing: existing}
	if obj.GetDeletionTimestamp() == nil {
		want.Result, want.unchecked = cluster.limit(obj, r.kind.translate(obj, cluster))
		want.unwatched = cluster.unwatched
		translate.Pool(want.Spec, obj, r.defaults)
	}
	want.foreign = want.Form == translate.FormNone && cluster.foreign(obj)
	want.ignored = want.Form == translate.FormNone && len(existing) == 0 && (!holdsFinalizer(obj) || want.foreign)
	return want, cluster.err
}

// apply brings the object's Exposures in line with a plan. It goes on after a step has
// failed, so that what is no longer asked for closes, but not if the cache is behind.
func (r *reconciler[T]) apply(ctx context.Context, obj T, want plan, existing []*towlinev1.Exposure) (outcome, error) {
	o := outcome{plan: want, existing: existing}
	if want.ignored {
		return o, nil
	}
	placed, placeErr := r.place(ctx, obj, want, existing)
	if kube.Outdated(placeErr) {
		return o, placeErr
	}
	o.placement = placed.blockedBy(kube.Explain(placeErr))
	narrowErr := r.narrow(ctx, o)
	if kube.Outdated(narrowErr) {
		return o, narrowErr
	}
	steered, steerErr := r.steer(ctx, obj, o)
	if o.failure = cmp.Or(placeErr, narrowErr, steerErr); kube.Outdated(o.failure) {
		return o, o.failure
	}
	left, withdrawn := r.revoke(steered, existing)
	o.unwritten = r.unwritten.Among(existing)
	o.placement, o.Findings = left, slices.Concat(want.Findings, withdrawn)
	adopted, err := r.retireAdopted(ctx, obj, o)
	if adopted != nil {
		o.retired = append(o.retired, adopted)
	}
	return o, err
}

// place gives the object the Exposure that it asks for, if it may have that. The placement holds with an error too.
func (r *reconciler[T]) place(ctx context.Context, obj T, want plan, existing []*towlinev1.Exposure) (placement, error) {
	if want.Form == translate.FormNone {
		return placement{retired: existing}, nil
	}
	if want.Spec == nil || want.unchecked != nil {
		return keepServing(existing), want.unchecked
	}
	if err := r.addFinalizer(ctx, obj, want.Form, existing); err != nil {
		return keepServing(existing), err
	}
	return r.ensure(ctx, want.Result, existing, keepsDevice(obj))
}

// addFinalizer stores the object's finalizer, before anything is made in the tailnet.
// New egress on a group makes nothing there, and an Exposure whose object is
// gone is retired anyway, so that one saves a write: it gets its finalizer
// together with its target.
func (r *reconciler[T]) addFinalizer(ctx context.Context, obj T, form translate.Form, existing []*towlinev1.Exposure) error {
	inTailnet := func(e *towlinev1.Exposure) bool { return e.Spec.Egress == nil || e.Spec.Device != nil }
	if form == translate.FormGroupEgress && !slices.ContainsFunc(existing, inTailnet) {
		return nil
	}
	return kube.AddFinalizer(ctx, r.objects, obj, finalizerFor(form))
}

// report shows the outcome on the object, and then lets go of what it no longer needs.
func (r *reconciler[T]) report(ctx context.Context, obj T, o outcome) error {
	if o.ignored || o.premature(obj) {
		return o.failure
	}
	if o.Spec != nil {
		// New egress on a group gets its finalizer here, if pointing its Service has not stored it.
		err := kube.AddFinalizer(ctx, r.objects, obj, finalizerFor(o.Form))
		if kube.Outdated(err) || apierrors.IsNotFound(err) {
			return err
		}
		o.failure = cmp.Or(o.failure, err)
	}
	// A namespace in deletion can take the operator's rights away first, and its proxies must still go.
	reported := kube.UpdateStatus(ctx, r.objects, obj, func() { r.kind.show(obj, o) })
	if reported != nil && !apierrors.IsForbidden(reported) {
		return reported
	}
	return cmp.Or(reported, o.failure, r.retire(ctx, o.retired, func(e *towlinev1.Exposure) bool {
		return keepsDevice(obj) && r.mayKeep(e, o)
	}), r.release(ctx, obj, o))
}

// keepServing leaves things as they are, for an object that cannot have what it asks for.
func keepServing(existing []*towlinev1.Exposure) (p placement) {
	for _, e := range existing {
		if e.DeletionTimestamp != nil {
			p.retired = append(p.retired, e)
		} else if p.current == nil {
			p.current = e
		}
	}
	return p
}

// blockedBy adds a problem, which may be nil, whose end no event will announce. An earlier problem stays.
func (p placement) blockedBy(problem *towlinev1.Problem) placement {
	if p.blocked == nil && problem != nil {
		p.blocked, p.polled = problem, true
	}
	return p
}

// release removes the finalizers that the object no longer needs.
func (r *reconciler[T]) release(ctx context.Context, obj T, o outcome) error {
	unneeded := finalizersOf(obj)
	switch {
	case len(o.retired) > 0, o.Form != translate.FormNone && o.Spec == nil:
		return nil
	case o.Spec != nil:
		unneeded = slices.DeleteFunc(unneeded, func(f string) bool { return f == finalizerFor(o.Form) })
	}
	// An Exposure that the cache does not show yet is retired when it appears.
	return kube.RemoveFinalizers(ctx, r.objects, obj, unneeded...)
}

func finalizerFor(form translate.Form) string {
	switch form {
	case translate.FormGroupIngress:
		return names.FinalizerGroupIngress
	case translate.FormGroupService:
		return names.FinalizerGroupService
	case translate.FormAPIServer, translate.FormIssuer:
		return names.FinalizerAPIServer
	}
	return names.Finalizer
}

func holdsFinalizer(obj client.Object) bool {
	return slices.ContainsFunc(obj.GetFinalizers(), func(f string) bool { return slices.Contains(finalizersOf(obj), f) })
}

func keepsDevice(obj client.Object) bool {
	return obj.GetAnnotations()[names.AnnotationKeepDevice] == "true"
}

// mayKeep is false for the device of an Exposure that is retired because its namespace's limits forbid it.
func (s *shared) mayKeep(e *towlinev1.Exposure, o outcome) bool {
	return o.Form == translate.FormNone || s.defaults.Tenants.Allow(&e.Spec)
}
