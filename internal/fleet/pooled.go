package fleet

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/fleet/device"
	"github.com/towline-k8s/towline/internal/fleet/handover"
	"github.com/towline-k8s/towline/internal/fleet/nodeport"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/fleet/step"
	"github.com/towline-k8s/towline/internal/kube"
)

// Pooled is a private fleet whose device runs in a Pod of the pool, or is about
// to. It keeps all but the workload: the ledger, the state Secret, the report and
// the Roles, which are bound to the pool's account. So a move copies nothing.
type Pooled struct {
	manager *Manager
	spec    Spec
	devices *device.Fleet
	options device.Options
}

// OpenPooled checks the name of such a fleet, and stores its ledger. spec has its
// Class, unless keepClassSettings leaves what a class decides as it is stored.
func (m *Manager) OpenPooled(ctx context.Context, spec Spec, keepClassSettings bool) (*Pooled, error) {
	spec = m.complete(spec)
	devices, err := m.open(ctx, spec)
	if err != nil {
		return nil, err
	}
	options := device.Options{KeepClassSettings: keepClassSettings, Static: &nodeport.Endpoints{}}
	return &Pooled{manager: m, spec: spec, devices: devices, options: options}, nil
}

// Ensure keeps the devices logged in, and lets the pool read their Secrets. A new
// device waits for both, so they go side by side.
func (p *Pooled) Ensure(ctx context.Context, observed state.Replicas) (worst *towlinev1.Problem, err error) {
	err = step.Together(func() error {
		var failures []error
		for ordinal := range p.spec.Replicas {
			problem, err := p.devices.EnsureReplica(ctx, observed.At(ordinal), p.options)
			worst, failures = kube.Worst(worst, problem), append(failures, err)
		}
		return step.First(failures...)
	}, func() error { return p.manager.Workloads.Fleet(p.spec.Fleet).BindToPool(ctx) })
	return worst, err
}

// StopOwnPod deletes the fleet's Pod, unless the device could not run in the
// pool. It returns a Waiting Problem until the Pod is gone.
func (p *Pooled) StopOwnPod(ctx context.Context) error {
	observed, err := p.manager.Observe(ctx, p.spec.Name)
	if err != nil {
		return err
	}
	if _, err := (handover.Plan{}).EnsureReplica(ctx, p.devices, observed.At(0), p.options); err != nil {
		return err
	}
	return p.manager.stop(ctx, p.spec, p.devices.Ledger())
}

// RemoveOwnWorkload deletes what only a Pod of the fleet's own needed.
func (p *Pooled) RemoveOwnWorkload(ctx context.Context) error {
	return p.manager.Workloads.Fleet(p.spec.Fleet).DeleteAll(ctx, p.manager.ListCached,
		&appsv1.StatefulSetList{}, &corev1.ServiceList{}, &corev1.ServiceAccountList{})
}

// HandoverUnderWay reports whether a fleet still runs, or makes, Pods of Tailscale's operator.
func (m *Manager) HandoverUnderWay(ctx context.Context, spec Spec) (bool, error) {
	p, err := m.survey(ctx, m.complete(spec), m.load)
	return p.plan.UnderWay, err
}
