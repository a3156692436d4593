// Package evacuate removes fleets' Pods from lost nodes, so that their StatefulSets make
// them again elsewhere. Kubernetes never does, as it cannot know that they have stopped.
// It takes two witnesses, the Node and one more, and the Pod is fenced before it goes.
// Replicas of egress groups are taken out of traffic sooner, which needs no fence.
package evacuate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/device"
	"github.com/towline-k8s/towline/internal/kube"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch

const (
	// indexNode finds the Pods on a Node.
	indexNode = "node"
	// recheck is the time between two looks. A witness must say the same at both, so that a reconnection is no death.
	recheck = 5 * time.Second
	// offlineFor is how long devices must stay offline: longer than a healthy proxy that has lost the API server waits for it.
	// With many nodes lost it is offlineAmongMany, in which kubelets and proxies come back from an outage of their uplink.
	offlineFor, offlineAmongMany = 20 * time.Second, time.Minute
	// workers is how many Nodes are looked at side by side, and how many Pods of each.
	workers = 4
)

type reconciler struct {
	client client.Client
	// live reads past the cache, before a Pod is deleted.
	live   client.Reader
	fleets *fleet.Manager
	dial   dialer
	// suspects has, by the name of a Node, since when each of its Pods has had a second witness.
	suspects sync.Map // string to map[types.UID]time.Time
}

// Setup adds the controllers to mgr.
func Setup(ctx context.Context, mgr ctrl.Manager, fleets *fleet.Manager) error {
	r := &reconciler{client: mgr.GetClient(), live: mgr.GetAPIReader(), fleets: fleets, dial: (&net.Dialer{}).DialContext}
	lost := predicate.NewPredicateFuncs(func(node client.Object) bool { return kube.NodeLost(node.(*corev1.Node)) })
	egress := predicate.NewPredicateFuncs(func(pod client.Object) bool { return takesEgress(pod.(*corev1.Pod)) })
	return errors.Join(
		kube.Index(ctx, mgr.GetFieldIndexer(), &corev1.Pod{}, indexNode, func(pod *corev1.Pod) []string { return []string{pod.Spec.NodeName} }),
		ctrl.NewControllerManagedBy(mgr).Named("evacuate").For(&corev1.Node{}, builder.WithPredicates(lost)).
			WithOptions(controller.Options{MaxConcurrentReconciles: workers}).Complete(r),
		ctrl.NewControllerManagedBy(mgr).Named("egress-watch").For(&corev1.Pod{}, builder.WithPredicates(egress)).
			WithOptions(controller.Options{MaxConcurrentReconciles: egressWorkers}).
			Complete(egressWatch{client: r.client, live: r.live, fleets: fleets, dial: r.dial}),
	)
}

// Reconcile looks at a Node again and again while it is lost, as no event tells of a witness.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	earlier, _ := r.suspects.LoadAndDelete(req.Name)
	node := &corev1.Node{}
	if err := r.client.Get(ctx, req.NamespacedName, node); err != nil || !kube.NodeLost(node) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var (
		pods  corev1.PodList
		nodes corev1.NodeList
	)
	if err := r.client.List(ctx, &pods, client.MatchingFields{indexNode: node.Name}); err != nil {
		return reconcile.Result{}, err
	}
	pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return r.fleets.Of(&pod) == "" || awaitsEviction(&pod) })
	if err := r.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, err
	}
	silent := sync.OnceValue(func() bool { return r.dial.silent(ctx, node, nodes.Items) })
	offline := offlineFor
	if manyLost(nodes.Items) {
		offline = offlineAmongMany
	}
	since, _ := earlier.(map[types.UID]time.Time)
	found := make([]time.Time, len(pods.Items))
	workqueue.ParallelizeUntil(ctx, workers, len(found), func(i int) {
		var err error
		pod := &pods.Items[i]
		if found[i], err = r.consider(ctx, pod, since[pod.UID], offline, silent); err != nil {
			log.FromContext(ctx).Info("a Pod stays on its lost node for now", "pod", pod.Name, "cause", err.Error())
		}
	})
	suspects := map[types.UID]time.Time{}
	for i, first := range found {
		suspects[pods.Items[i].UID] = first
	}
	r.suspects.Store(node.Name, suspects)
	return reconcile.Result{RequeueAfter: r.fleets.Scale.Of(recheck)}, nil
}

// consider evacuates a Pod that has had a second witness for long enough. It takes and gives
// the time since which it has had one, which is zero for none.
func (r *reconciler) consider(
	ctx context.Context, pod *corev1.Pod, since time.Time, offline time.Duration, silent func() bool,
) (time.Time, error) {
	replicas, err := r.replicasIn(ctx, pod)
	if err != nil {
		return time.Time{}, err
	}
	presence, err := r.presence(ctx, replicas)
	if err != nil {
		return time.Time{}, err
	}
	now := time.Now()
	second := secondWitness(pod, presence, silent, now)
	switch {
	case second == "":
		return time.Time{}, nil
	case since.IsZero():
		return now, nil
	case now.Sub(since) < r.fleets.Scale.Of(recheck), second == devicesOffline && now.Sub(since) < r.fleets.Scale.Of(offline):
		return since, nil
	}
	return since, r.evacuate(ctx, pod, replicas, second)
}

// replica is a device's place in its fleet.
type replica struct {
	fleet   string
	ordinal int
}

// replicasIn lists what a Pod runs: its own replica or, in the pool, those that are assigned to it.
func (r *reconciler) replicasIn(ctx context.Context, pod *corev1.Pod) (replicas []replica, _ error) {
	ordinal, ok := names.Ordinal(r.fleets.Of(pod), pod.Name)
	if pod.Labels[names.LabelParentType] != names.ParentPool {
		if !ok {
			return nil, errors.New("it has a fleet's label, but is none of its replicas")
		}
		return []replica{{r.fleets.Of(pod), ordinal}}, nil
	}
	assignment := names.EgressPool
	if r.fleets.Of(pod) != names.EgressPool {
		assignment, ordinal = pod.Name, 0
	}
	var assigned towlinev1.ExposureList
	err := r.client.List(ctx, &assigned, client.MatchingLabels{names.LabelPoolPod: assignment}, client.UnsafeDisableDeepCopy)
	for i := range assigned.Items {
		replicas = append(replicas, replica{assigned.Items[i].Spec.Fleet, ordinal})
	}
	return replicas, err
}

// presence speaks for all of a Pod's devices. They share a process, so one that is known to be
// offline makes up for another whose control plane gives no answer.
func (r *reconciler) presence(ctx context.Context, replicas []replica) (all device.Presence, failure error) {
	for _, each := range replicas {
		switch presence, err := r.fleets.Devices.Presence(ctx, each.fleet, each.ordinal); {
		case err != nil:
			failure = err
		case presence == device.Online:
			return presence, nil
		default:
			all = max(all, presence)
		}
	}
	if all == device.Offline {
		return all, nil
	}
	return all, failure
}

// evacuate begins the Pod's deletion, fences it, and ends the deletion. In this
// order, a node that returns after any step is left with no Pod that is fenced and stays.
func (r *reconciler) evacuate(ctx context.Context, pod *corev1.Pod, replicas []replica, second witness) error {
	var current corev1.NodeList
	if err := r.live.List(ctx, &current, client.MatchingFields{"metadata.name": pod.Spec.NodeName}); err != nil {
		return err
	}
	if len(current.Items) == 0 || !kube.NodeLost(&current.Items[0]) {
		return nil
	}
	if err := kube.Delete(ctx, r.client, pod); err != nil {
		return err
	}
	for _, each := range replicas {
		secret := &corev1.Secret{}
		err := r.live.Get(ctx, r.fleets.Key(names.Replica(each.fleet, each.ordinal)), secret)
		if err == nil {
			err = kube.Update(ctx, r.client, secret, func() { wire.Fence(secret, pod.UID) })
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("fencing it: %w", err)
		}
	}
	if err := r.client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}); err != nil {
		return client.IgnoreNotFound(err)
	}
	log.FromContext(ctx).Info("removed a Pod from its lost node", "pod", pod.Name, "witness", second)
	return nil
}
