package exposure

import (
	"cmp"
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
)

// provideGroupEgress makes the path by which Pods reach the group. The path is
// kept up without the group too, or it would lead to Pods that are gone.
func (r *reconciler) provideGroupEgress(ctx context.Context, in input) (facts, error) {
	route, routeErr := r.egress.Route(ctx, in.exposure, in.replicas)
	found, err := r.findGroup(ctx, in)
	found.clusterName, found.unreachable = route.ClusterName, route.Unreachable
	return found, cmp.Or(err, routeErr)
}

func (r *reconciler) provideDeviceEgress(ctx context.Context, in input) (facts, error) {
	found, err := r.provideDevices(ctx, in)
	if err == nil {
		found.clusterName = r.egress.ClusterName(in.exposure.Spec.Fleet)
	}
	return found, err
}

// provideWideEgress counts a replica only once the Exposure's Services lead to it.
func (r *reconciler) provideWideEgress(ctx context.Context, in input) (facts, error) {
	found, err := r.provideDevices(ctx, in)
	path, known := r.wide.Path(in.exposure)
	if !known && in.previous.Serving > 0 {
		// This operator has only just started.
		found.problem = kube.Worst(found.problem, in.previous.Problem)
		return found, err
	}
	found.clusterName, found.peers = cmp.Or(path.ClusterName, found.clusterName), path.Peers
	found.problem = kube.Worst(found.problem, path.Problem)
	for _, replica := range in.replicas.Running() {
		if entry, _ := replica.Entry(in.exposure); entry.Serving && !path.Pods.Has(replica.Pod.UID) {
			found.unreachable++
		}
	}
	return found, err
}

// weighForEgress makes it a failure that a fleet forwards only the declared ports, if there are none.
func weighForEgress(spec towlinev1.ExposureSpec, problem *towlinev1.Problem) *towlinev1.Problem {
	if problem != nil && problem.Reason == reason.DeclaredPortsOnly && spec.Egress != nil && len(spec.Egress.Ports) == 0 {
		return &towlinev1.Problem{Reason: problem.Reason, Message: problem.Message}
	}
	return problem
}

// egressExposure names the Exposure that a Service or EndpointSlice leads to, or gives "".
func (r *reconciler) egressExposure(obj client.Object) string {
	if source, ok := r.egress.SourceOf(obj); ok {
		return names.EgressExposure(source.Namespace, source.Name)
	}
	return ""
}

func egressMode(e *towlinev1.Exposure) render.EgressMode {
	if e.Spec.Egress == nil {
		return render.NoEgress
	}
	return render.EgressAll
}
