// Package exposure gives each Exposure what it needs outside the proxy (a
// private fleet or a shared address, and certificates), sums up the proxies'
// reports in its status, and undoes all of that when it is deleted.
package exposure

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/ca"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/operator/controller/egress"
	"github.com/towline-k8s/towline/internal/operator/controller/wide"
)

// +kubebuilder:rbac:namespace=tailscale,groups=towline.dev,resources=exposures,verbs=get;list;watch;create;update;patch;delete
// +kubebuilder:rbac:namespace=tailscale,groups=towline.dev,resources=exposures/status,verbs=patch

// Pool runs each Exposure's private fleet, in Pods of its own or in a shared one.
type Pool interface {
	// Ensure is fleet.Manager.Ensure, wherever the fleet is to run.
	Ensure(context.Context, *towlinev1.Exposure, fleet.Spec) (*towlinev1.Problem, error)
	// Vacate returns an error until no shared Pod runs the device.
	Vacate(context.Context, *towlinev1.Exposure, fleet.Spec) error
	// Settled reports whether the device is in a shared Pod, and WatchDevices tells of all that bears on it.
	Settled(*towlinev1.Exposure) bool
	WatchDevices(*builder.Builder) *builder.Builder
}

type reconciler struct {
	client client.Client
	live   client.Reader
	// userSecrets has the metadata of users' Secrets. It is nil when the
	// install withholds the right to read them.
	userSecrets client.Reader
	fleets      *fleet.Manager
	pool        Pool
	egress      *egress.Manager
	wide        *wide.Controller
	authority   *ca.Keeper
	statuses    *statusWriter
	unwritten   *kube.Unwritten
	claims      sync.Map // Exposure name to lastClaim
	// podDefaults is the workload.DefaultsHash of a fleet that has been upgraded to this operator.
	podDefaults string
}

// input is what a reconcile starts from. No step changes it, except by storing the Exposure's metadata.
type input struct {
	exposure *towlinev1.Exposure
	replicas state.Replicas
	// previous is the last status, which may not be written yet.
	previous towlinev1.ExposureStatus
	plane    controlPlane
	// kept is the certificate of an earlier object with the hostname, or nil.
	kept *corev1.Secret
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	e := &towlinev1.Exposure{}
	if err := r.client.Get(ctx, req.NamespacedName, e); err != nil {
		r.claims.Delete(req.Name)
		r.statuses.forget(req.Name)
		r.unwritten.Forget(req.Name)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	in, err := r.gather(ctx, e)
	if err != nil {
		return reconcile.Result{}, err
	}
	if left := r.statuses.withheld(ctx, e, in.replicas, in.previous); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	in.previous.Certificates, err = r.dropCopies(ctx, e, in.previous.Certificates)
	if err != nil {
		return reconcile.Result{}, err
	}

	found := factsOf(in.previous)
	if e.DeletionTimestamp == nil {
		found, err = r.provide(ctx, in)
	} else if err = r.withdraw(ctx, in); err == nil {
		return kube.Result(ctx, 0, kube.RemoveFinalizers(ctx, r.client, e, names.FinalizerExposure))
	}
	if kube.Outdated(err) {
		return kube.Result(ctx, 0, err)
	}
	found.problem = kube.Worst(kube.Explain(err), found.problem)

	status := statusOf(e, in.replicas, found)
	left, writeErr := r.statuses.write(ctx, e, in.replicas, status, found.problem)
	r.unwritten.Note(e, writeErr)
	poll := r.poll(ctx, in, found, status)
	return kube.Result(ctx, min(poll, cmp.Or(left, poll)), cmp.Or(writeErr, err))
}

func (r *reconciler) gather(ctx context.Context, e *towlinev1.Exposure) (input, error) {
	replicas, err := r.fleets.ObserveExposure(ctx, e)
	if device := e.Spec.Device; device != nil {
		replicas = slices.DeleteFunc(replicas, func(r state.Replica) bool { return r.Ordinal >= len(device.Hostnames) })
	}
	kept, keptErr := r.kept(ctx, e)
	return input{e, replicas, r.statuses.latest(e), r.controlPlane(ctx, e.Spec.Tailnet), kept}, cmp.Or(err, keptErr)
}

// provide gives the Exposure its fleet, identity and certificates. The facts hold with an error too.
func (r *reconciler) provide(ctx context.Context, in input) (facts, error) {
	if err := kube.AddFinalizer(ctx, r.client, in.exposure, names.FinalizerExposure); err != nil {
		return factsOf(in.previous), err
	}
	// The keys come first, so that a Pod starts with the right to read them.
	keys, keysErr := r.provideSigningKeys(ctx, in)
	found, err := r.provideJob(ctx, in)
	found.signingKeys, found.problem = keys.listed, kube.Worst(found.problem, keys.problem)
	return found, cmp.Or(err, keysErr)
}

func (r *reconciler) provideJob(ctx context.Context, in input) (facts, error) {
	switch spec := in.exposure.Spec; {
	case spec.WideEgress != nil && spec.Device != nil:
		return r.provideWideEgress(ctx, in)
	case spec.Egress != nil && spec.Device != nil:
		return r.provideDeviceEgress(ctx, in)
	case spec.Egress != nil:
		return r.provideGroupEgress(ctx, in)
	case spec.Device != nil:
		return r.provideStandalone(ctx, in)
	case spec.Shared != nil:
		return r.provideShared(ctx, in)
	}
	return r.findGroup(ctx, in)
}

func (r *reconciler) provideStandalone(ctx context.Context, in input) (facts, error) {
	// Certificates come first, so that the Pod starts with the right to read them.
	certificates, certificatesErr := r.provideCertificates(ctx, in, identityOf(in.previous))
	found, err := r.provideDevices(ctx, in)
	found.certificates, found.polled = certificates.listed, certificates.polled
	found.problem = kube.Worst(certificates.problem, found.problem)
	return found, cmp.Or(certificatesErr, err)
}

func (r *reconciler) provideShared(ctx context.Context, in input) (facts, error) {
	found, err := r.findGroup(ctx, in)
	if err != nil {
		return found, err
	}
	address, ofAddress, err := in.plane.addresses.Ensure(ctx, in)
	found.identity, found.problem = address, kube.Worst(found.problem, ofAddress)
	if err != nil {
		return found, err
	}
	certificates, certificatesErr := r.provideCertificates(ctx, in, address)
	confirmed, err := in.plane.addresses.Confirm(ctx, in, address)
	found.certificates, found.unreachable = certificates.listed, confirmed.unreachable
	found.polled = certificates.polled || confirmed.polled
	found.problem = kube.Worst(found.problem, certificates.problem, confirmed.problem)
	return found, cmp.Or(certificatesErr, err)
}

// findGroup finds the size of the Exposure's ProxyGroup, and whether none of it runs.
func (r *reconciler) findGroup(ctx context.Context, in input) (facts, error) {
	found, group, name := factsOf(in.previous), &tsv1.ProxyGroup{}, in.exposure.Spec.Fleet
	err := r.client.Get(ctx, client.ObjectKey{Name: name}, group)
	if apierrors.IsNotFound(err) {
		found.size = 0
		return found, &towlinev1.Problem{Reason: reason.ProxyGroupNotFound, Message: fmt.Sprintf(
			"ProxyGroup %q does not exist: create it, or name another", name)}
	}
	if err != nil {
		return found, err
	}
	found.size = int32(state.GroupSize(group))
	if len(in.replicas.Running()) == 0 {
		found.problem = state.GroupUnavailable(group)
	}
	return found, nil
}

// withdraw undoes provide. It returns an error until everything is gone.
func (r *reconciler) withdraw(ctx context.Context, in input) error {
	e := in.exposure
	if !slices.Contains(e.Finalizers, names.FinalizerExposure) {
		return nil
	}
	// An Exposure that a backup tool restored ahead of its object goes alone. What it names waits for that object.
	if kube.Unclaimed(e) && e.Spec.Source.Kind != towlinev1.SourceOperator {
		return nil
	}
	var err error
	switch {
	case e.Spec.Device != nil:
		err = r.removeDevices(ctx, e)
	case e.Spec.Shared != nil:
		err = r.releaseAddress(ctx, in)
	}
	if err != nil {
		return err
	}
	_, err = r.provideSigningKeys(ctx, in)
	return cmp.Or(err, r.egress.Remove(ctx, e), r.pruneCertificates(ctx, e, nil, false))
}
