package pool

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/step"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// The egress pool is a second pool, for wide egress alone. Each of its Pods runs one device of
// every such Exposure, so nothing is placed and nothing moves.

func isWide(e client.Object) bool { return e.(*towlinev1.Exposure).Spec.WideEgress != nil }

// reconcileEgress keeps the egress pool for as long as an Exposure needs it.
func (p *Controller) reconcileEgress(ctx context.Context) (reconcile.Result, error) {
	users, err := kube.Count(p.client, &towlinev1.ExposureList{}, client.MatchingFields{indexAssigned: names.EgressPool})(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	if users == 0 {
		p.egressProblem.Store(nil)
		return kube.Result(ctx, 0, p.remove(ctx, render.EgressPool()))
	}
	problem, err := p.provide(ctx, render.EgressPool(), wire.EgressPoolSize)
	if !kube.Outdated(err) {
		p.show(ctx, &p.egressProblem, names.EgressPool, beyondWaiting(problem, err))
	}
	return kube.Result(ctx, p.fleets.Poll(), err)
}

// ensureWide keeps an Exposure's devices logged in, and hands them to the egress pool once that may read their Secrets.
func (p *Controller) ensureWide(ctx context.Context, e *towlinev1.Exposure, spec fleet.Spec) (*towlinev1.Problem, error) {
	var classErr error
	spec.Class, classErr = p.fleets.ReadyClass(ctx, spec.ClassName)
	pooled, err := p.fleets.OpenPooled(ctx, spec, classErr != nil)
	if err != nil {
		return nil, err
	}
	observed, err := p.fleets.ObserveExposure(ctx, e)
	if err != nil {
		return nil, err
	}
	problem, err := pooled.Ensure(ctx, observed)
	if err == nil {
		err = p.store(ctx, e, wire.Assignment{Pod: names.EgressPool})
	}
	ofPool := p.egressProblem.Load()
	if len(observed) > 0 {
		ofPool = kube.Soften(ofPool)
	}
	return kube.Worst(problem, ofPool), step.First(classErr, err)
}
