package pool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/fleet/step"
	"github.com/towline-k8s/towline/internal/kube"
)

var errMoving = &towlinev1.Problem{Reason: reason.Moving, Severity: towlinev1.Waiting, Message: "the device is moving to another Pod"}

// Ensure is fleet.Manager.Ensure for an Exposure's private fleet, wherever that is to run.
func (p *Controller) Ensure(ctx context.Context, e *towlinev1.Exposure, spec fleet.Spec) (*towlinev1.Problem, error) {
	if isWide(e) {
		return p.ensureWide(ctx, e, spec)
	}
	asks := e.Spec.Device.Pool && p.settings.Replicas > 0
	if !asks && wire.AssignmentOf(e).Pod == "" {
		return p.fleets.Ensure(ctx, spec)
	}
	s, err := p.gather(ctx, e)
	if err != nil {
		return nil, err
	}
	switch next, pod := s.next(); next {
	case runPrivately:
		return p.runPrivately(ctx, e, spec)
	case awaitPool:
		return nil, p.unavailable(s.pods)
	case stopPrivate, assign:
		return p.enter(ctx, e, spec, pod)
	case keepAssignment:
		return p.keep(ctx, e, spec, s.pods)
	case releaseAssignment:
		if s.size == 0 {
			err = p.checkOwnPod(ctx, spec)
		}
		if err == nil {
			return nil, cmp.Or[error](p.release(ctx, e), errMoving)
		}
	case awaitRelease:
		err = p.stopping(s.assignment)
	case clearAssignment:
		return nil, cmp.Or[error](p.leave(ctx, e), errMoving)
	}
	// It cannot leave yet, so it stays as it is.
	problem, ensureErr := p.ensureAssigned(ctx, e, spec, true)
	return problem, step.First(err, ensureErr)
}

// Vacate stops a device that runs in the pool, for Teardown. Until that is
// confirmed it returns an error, which is a Waiting Problem while the Pod is at it.
func (p *Controller) Vacate(ctx context.Context, e *towlinev1.Exposure, spec fleet.Spec) error {
	if wire.AssignmentOf(e).Pod == "" {
		return nil
	}
	if err := p.release(ctx, e); err != nil {
		return err
	}
	switch vacated, err := p.vacated(ctx, e); {
	case err != nil:
		return err
	case vacated:
		return p.leave(ctx, e)
	}
	// The Pods need these to answer.
	spec.Install, spec.Replicas = p.fleets.Install, len(wire.AssignmentOf(e).Pods())
	var errs []error
	for ordinal := range spec.Replicas {
		errs = append(errs, p.fleets.Devices.EnsureReport(ctx, spec.Fleet, ordinal))
	}
	return step.First(append(errs, p.fleets.Workloads.Fleet(spec.Fleet).BindToPool(ctx), p.stopping(wire.AssignmentOf(e)))...)
}

func (p *Controller) gather(ctx context.Context, e *towlinev1.Exposure) (s situation, err error) {
	s = situation{name: e.Spec.Fleet, assignment: wire.AssignmentOf(e), now: time.Now()}
	if e.Spec.Device.Pool {
		if s.size, _, err = p.size(ctx); err != nil {
			return s, err
		}
	}
	if s.pods, err = p.fleets.Observe(ctx, names.Pool); err != nil {
		return s, err
	}
	// A ProxyGroup may have had the name first.
	s.pods = slices.DeleteFunc(s.pods, func(r state.Replica) bool { return r.Pod.Labels[names.LabelParentType] != names.ParentPool })
	switch {
	case s.assignment.Release != "":
		s.vacated, err = p.vacated(ctx, e)
	case s.assignment.Pod == "" && s.size > 0:
		s.private, err = p.hasWorkload(ctx, e.Spec.Fleet)
	}
	return s, err
}

// hasWorkload asks the API server whether a fleet of one has a StatefulSet or a Pod.
func (p *Controller) hasWorkload(ctx context.Context, name string) (bool, error) {
	err := p.live.Get(ctx, p.fleets.Key(name), &appsv1.StatefulSet{})
	if apierrors.IsNotFound(err) {
		err = p.live.Get(ctx, p.fleets.Key(names.Replica(name, 0)), &corev1.Pod{})
	}
	return err == nil, client.IgnoreNotFound(err)
}

// vacated reports whether each Pod has confirmed the release, or is gone.
func (p *Controller) vacated(ctx context.Context, e *towlinev1.Exposure) (bool, error) {
	for ordinal, pod := range wire.AssignmentOf(e).Pods() {
		if vacated, err := p.vacatedPod(ctx, e, ordinal, pod); !vacated {
			return false, err
		}
	}
	return true, nil
}

func (p *Controller) vacatedPod(ctx context.Context, e *towlinev1.Exposure, ordinal int, name string) (bool, error) {
	assignment, cm, pod := wire.AssignmentOf(e), &corev1.ConfigMap{}, &corev1.Pod{}
	if err := p.client.Get(ctx, p.fleets.Key(names.Report(names.Replica(e.Spec.Fleet, ordinal))), cm); client.IgnoreNotFound(err) != nil {
		return false, err
	}
	if p.fleets.Report(ctx, cm).Released == assignment.Release {
		return true, nil
	}
	if err := p.live.Get(ctx, p.fleets.Key(name), pod); err != nil {
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	}
	firstSeen, _ := p.holders.LoadOrStore(assignment.Release+name, pod.UID)
	return podGone(pod, firstSeen.(types.UID)), nil
}

// runPrivately is for a device that asks for the pool and cannot have it.
func (p *Controller) runPrivately(ctx context.Context, e *towlinev1.Exposure, spec fleet.Spec) (*towlinev1.Problem, error) {
	// The cache may not yet show an assignment that an earlier reconcile made.
	current := &towlinev1.Exposure{}
	if err := p.live.Get(ctx, client.ObjectKeyFromObject(e), current); err != nil {
		return nil, err
	}
	if wire.AssignmentOf(current).Pod != "" {
		return nil, errMoving
	}
	problem, err := p.fleets.Ensure(ctx, spec)
	return kube.Worst(problem, kube.Soften(p.problem.Load())), err
}

// enter stops the device's own Pod or, given a Pod of the pool, assigns the device to that.
func (p *Controller) enter(
	ctx context.Context, e *towlinev1.Exposure, spec fleet.Spec, pod string,
) (problem *towlinev1.Problem, err error) {
	if spec.Class, err = p.fleets.ReadyClass(ctx, spec.ClassName); err != nil {
		return p.runPrivately(ctx, e, spec) // It makes nothing, and names the cause.
	}
	// A Pod of Tailscale's operator is replaced by a rollout first, so that a takeover goes the same way with a pool.
	switch underWay, err := p.fleets.HandoverUnderWay(ctx, spec); {
	case err != nil:
		return nil, err
	case underWay:
		return p.runPrivately(ctx, e, spec)
	}
	pooled, err := p.fleets.OpenPooled(ctx, spec, false)
	if err != nil {
		return nil, err
	}
	if pod == "" {
		return nil, cmp.Or[error](pooled.StopOwnPod(ctx), errMoving)
	}
	problem, err = pooled.Ensure(ctx, nil)
	if err != nil {
		return problem, err
	}
	return problem, p.store(ctx, e, wire.Assignment{Pod: pod})
}

// keep looks after a device that is where it should be.
func (p *Controller) keep(ctx context.Context, e *towlinev1.Exposure, spec fleet.Spec, pods state.Replicas) (*towlinev1.Problem, error) {
	var classErr error
	spec.Class, classErr = p.fleets.ReadyClass(ctx, spec.ClassName)
	problem, err := p.ensureAssigned(ctx, e, spec, classErr != nil)
	ofPool := p.problem.Load()
	if ordinal, _ := names.Ordinal(names.Pool, wire.AssignmentOf(e).Pod); pods.At(ordinal).Pod != nil {
		ofPool = kube.Soften(ofPool)
	}
	return kube.Worst(problem, ofPool), step.First(classErr, err)
}

// ensureAssigned keeps a device in the pool logged in, and its Secrets readable to the pool.
func (p *Controller) ensureAssigned(
	ctx context.Context, e *towlinev1.Exposure, spec fleet.Spec, keepClassSettings bool,
) (*towlinev1.Problem, error) {
	pooled, err := p.fleets.OpenPooled(ctx, spec, keepClassSettings)
	if err != nil {
		return nil, err
	}
	observed, err := p.fleets.ObserveExposure(ctx, e)
	if err != nil {
		return nil, err
	}
	problem, err := pooled.Ensure(ctx, observed)
	if keepClassSettings {
		return problem, err
	}
	return problem, step.First(err, pooled.RemoveOwnWorkload(ctx))
}

// checkOwnPod returns why a fleet could not have a Pod of its own, if that is known.
func (p *Controller) checkOwnPod(ctx context.Context, spec fleet.Spec) (err error) {
	spec.Install, spec.Replicas = p.fleets.Install, 1
	if spec.Class, err = p.fleets.ReadyClass(ctx, spec.ClassName); err != nil {
		return err
	}
	return p.fleets.Workloads.Fleet(spec.Fleet).CheckOwnPod(ctx)
}

// release asks the assigned Pod to stop the device, unless it has been asked.
func (p *Controller) release(ctx context.Context, e *towlinev1.Exposure) error {
	assignment := wire.AssignmentOf(e)
	assignment.Release = cmp.Or(assignment.Release, names.Hash(12, string(e.UID), e.ResourceVersion))
	return p.store(ctx, e, assignment)
}

func (p *Controller) leave(ctx context.Context, e *towlinev1.Exposure) error {
	for _, pod := range wire.AssignmentOf(e).Pods() {
		defer p.holders.Delete(wire.AssignmentOf(e).Release + pod)
	}
	return p.store(ctx, e, wire.Assignment{})
}

// store writes an Assignment. That fails if the Exposure has changed, so no decision from an outdated one holds.
func (p *Controller) store(ctx context.Context, e *towlinev1.Exposure, assignment wire.Assignment) error {
	changed := e.DeepCopy()
	if err := kube.Update(ctx, p.client, changed, func() { assignment.WriteTo(&changed.ObjectMeta) }); err != nil {
		return err
	}
	*e = *changed
	return nil
}

func (p *Controller) stopping(assignment wire.Assignment) error {
	return &towlinev1.Problem{Reason: reason.Stopping, Severity: towlinev1.Waiting, Message: fmt.Sprintf(
		"waiting for Pod %s/%s to stop the device; if that Pod cannot run, delete it, and if its node is down and this lasts, with --force",
		p.fleets.Namespace, strings.Join(assignment.Pods(), " or "))}
}

// unavailable explains why no Pod of the pool takes a device.
func (p *Controller) unavailable(pods state.Replicas) error {
	return kube.Worst(p.problem.Load(), pods.Problem(), &towlinev1.Problem{
		Reason: reason.PoolNotReady, Severity: towlinev1.Waiting, Message: fmt.Sprintf(
			"waiting for a Pod of the pool to run: see kubectl -n %s describe statefulset %s", p.fleets.Namespace, names.Pool),
	})
}
