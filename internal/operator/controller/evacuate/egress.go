package evacuate

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get
// +kubebuilder:rbac:groups="",namespace=tailscale,resources=pods/status,verbs=patch

const (
	// egressRecheck is the pause between two probes of a Pod.
	egressRecheck = time.Second
	// egressWorkers is how many Pods are probed at once.
	egressWorkers = 64
)

// egressWatch finds the replicas of egress groups whose node has fallen silent, and gives them the condition
// names.NodeSilent. kube-proxy would send them their share of connections until Kubernetes finds the Node lost.
type egressWatch struct {
	client client.Client
	// live reads Leases, which are not cached.
	live   client.Reader
	fleets *fleet.Manager
	dial   dialer
}

// Reconcile probes a Pod again and again.
func (w egressWatch) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	pod := &corev1.Pod{}
	if err := w.client.Get(ctx, req.NamespacedName, pod, client.UnsafeDisableDeepCopy); err != nil || !takesEgress(pod) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	silent, err := w.silent(ctx, pod)
	if err == nil && silent != state.NodeSilent(pod) {
		log.FromContext(ctx).Info("the verdict on an egress replica's node has changed", "node", pod.Spec.NodeName, "silent", silent)
		err = kube.SetPodCondition(ctx, w.client, pod, names.NodeSilent, silent, "")
	}
	return kube.Result(ctx, egressRecheck, err)
}

// takesEgress reports whether a Pod may be in the EndpointSlices of an egress group.
func takesEgress(pod *corev1.Pod) bool {
	return state.HasEgressGate(pod) && pod.Status.PodIP != "" && pod.DeletionTimestamp == nil
}

// silent takes two witnesses, a probe and the node's Lease, so an operator that is cut off from healthy
// nodes moves no traffic. Another replica must answer, so a group is never left without one.
func (w egressWatch) silent(ctx context.Context, pod *corev1.Pod) (bool, error) {
	if w.answers(ctx, pod) {
		return false, nil
	}
	if missed, err := w.missedHeartbeat(ctx, pod.Spec.NodeName); !missed {
		return false, err
	}
	replicas, err := w.fleets.Observe(ctx, w.fleets.Of(pod))
	return slices.ContainsFunc(replicas, func(other state.Replica) bool {
		serves := other.Running() || w.fleets.Of(pod) == names.EgressPool && other.Alive()
		return serves && other.Pod.Spec.NodeName != pod.Spec.NodeName && takesEgress(other.Pod) && w.answers(ctx, other.Pod)
	}), err
}

func (w egressWatch) answers(ctx context.Context, pod *corev1.Pod) bool {
	return w.dial.reaches(ctx, net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(wire.HealthPort)))
}

// missedHeartbeat reports whether a kubelet is overdue. It renews its Lease after a quarter of the duration, by default 10 s.
func (w egressWatch) missedHeartbeat(ctx context.Context, node string) (bool, error) {
	lease := &coordinationv1.Lease{}
	if err := w.live.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: node}, lease); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("reading the Lease of node %s: %w", node, err)
	}
	renewed, seconds := lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds
	return renewed != nil && seconds != nil && time.Since(renewed.Time) > time.Duration(*seconds)*time.Second*3/10, nil
}
