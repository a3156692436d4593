package exposure

import (
	"context"
	"net/netip"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/workload"
)

// settledPolls stretches the poll of an Exposure that hears of every change by an event.
const settledPolls = 40

// poll is the time until the next reconcile, if no event calls for one.
func (r *reconciler) poll(ctx context.Context, in input, found facts, status towlinev1.ExposureStatus) time.Duration {
	settled := status.Problem == nil && status.Serving == status.Replicas && !found.polled && !in.replicas.Inherited()
	if settled && in.exposure.Spec.Device != nil {
		settled = r.workloadSettled(ctx, in.exposure) && r.devicesSettled(ctx, in)
	}
	if settled {
		return settledPolls * r.fleets.Poll()
	}
	return r.fleets.Poll()
}

// workloadSettled reports whether all that can change about a private fleet's Pods comes as an event.
// These do not: a move into or out of the pool, the loss of the chart's account for impersonation or
// of a ServiceMonitor, and the start and end of a rollout.
func (r *reconciler) workloadSettled(ctx context.Context, e *towlinev1.Exposure) bool {
	if impersonates(e) {
		return false
	}
	if e.Spec.Device.Pool || e.Spec.WideEgress != nil || wire.AssignmentOf(e).Pod != "" {
		return r.pool.Settled(e)
	}
	if name := e.Spec.Device.ProxyClass; name != "" {
		class := &tsv1.ProxyClass{}
		err := r.client.Get(ctx, client.ObjectKey{Name: name}, class, client.UnsafeDisableDeepCopy)
		if metrics := class.Spec.Metrics; err != nil || metrics != nil && metrics.ServiceMonitor != nil {
			return false
		}
	}
	set, key := &appsv1.StatefulSet{}, client.ObjectKey{Namespace: e.Namespace, Name: e.Spec.Fleet}
	err := r.client.Get(ctx, key, set, client.UnsafeDisableDeepCopy)
	_, upgrading := set.Annotations[workload.AnnotationUpgrading]
	return err == nil && !upgrading && workload.OriginOf(set).Defaults == r.podDefaults
}

// devicesSettled reports whether each device is in the ledger and not offline, so that no timer runs
// for it, and has an address in the status, by which listingSource finds the Exposure.
func (r *reconciler) devicesSettled(ctx context.Context, in input) bool {
	if in.plane.err != nil {
		return false
	}
	for _, replica := range in.replicas {
		device, err := r.fleets.Devices.Verified(ctx, in.plane.net, in.exposure.Spec.Fleet, replica)
		reported := func(addr netip.Addr) bool { return slices.Contains(replica.Report.Device.Addresses, addr.String()) }
		if err != nil || device.Offline() || device.Expired || !slices.ContainsFunc(device.Addresses, reported) {
			return false
		}
	}
	return true
}
