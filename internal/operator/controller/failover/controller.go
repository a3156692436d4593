// Package failover moves routes from a replica whose proxy has stopped to the rest of its fleet.
//
// Headscale keeps sending clients to a node for 10 seconds after its connection has ended, and
// Kubernetes knows sooner. Taking a route's approval from the node makes Headscale elect another.
// It keeps that one when the approval is given back, which is therefore done at once.
package failover

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
)

const (
	// workers is how many fleets are looked at side by side.
	workers = 4
	// lateEdit is how long after its failure a call may still take effect.
	lateEdit = time.Minute
)

type reconciler struct {
	client client.Client
	fleets *fleet.Manager
	// relieved has, by fleet, the stopped replicas that have been seen to. Losing it costs one more look.
	relieved sync.Map // string to sets.Set[int]
	// failed has the fleets whose approvals a late edit may yet take.
	failed *cache.Expiring
}

// Setup adds the controller to mgr. Its requests name fleets.
func Setup(mgr ctrl.Manager, fleets *fleet.Manager) error {
	indebted := func(obj client.Object) string {
		if ledger, _ := state.ReadLedger(obj.(*corev1.ConfigMap)); len(ledger.Owed) == 0 {
			return ""
		}
		return fleets.Of(obj)
	}
	return ctrl.NewControllerManagedBy(mgr).Named("failover").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Watches(&corev1.Pod{}, kube.EnqueueNamed(fleets.Namespace, fleets.Of)).
		Watches(&corev1.ConfigMap{}, kube.EnqueueNamed(fleets.Namespace, indebted)).
		Complete(&reconciler{client: mgr.GetClient(), fleets: fleets, failed: cache.NewExpiring()})
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if owing, err := r.relieve(ctx, req.Name); owing || err != nil {
		return kube.Result(ctx, r.fleets.Poll(), err)
	}
	return reconcile.Result{}, nil
}

func (r *reconciler) relieve(ctx context.Context, name string) (owing bool, _ error) {
	ledger, err := r.fleets.Ledger(ctx, name)
	if err != nil {
		return false, err
	}
	replicas, err := r.fleets.Observe(ctx, name)
	if err != nil {
		return false, err
	}
	stopped, running := stoppedIn(ledger.Ledger, replicas), replicas.Running()
	due := len(running) > 0 && !r.stillRelieved(name, stopped).Equal(stopped)
	if len(stopped) == 0 {
		r.relieved.Delete(name)
	}
	if !due && len(ledger.Owed) == 0 {
		return false, nil
	}
	net, err := r.fleets.Tailnets(ctx, ledger.Tailnet)
	if err != nil || net.Hosting.Approver == nil {
		return false, err
	}
	routes := approvals{r.client, net, &ledger}
	if due {
		// Those that stopped earlier take part again, or the routes could go to them.
		if err = routes.take(ctx, sets.List(stopped), running); err == nil {
			r.relieved.Store(name, stopped)
		} else {
			r.failed.Set(name, true, r.fleets.Scale.Of(lateEdit))
		}
	}
	_, doubtful := r.failed.Get(name)
	err = errors.Join(err, routes.giveBack(ctx, !doubtful))
	return len(ledger.Owed) > 0, err
}

// stillRelieved forgets the replicas that run again, and gives the rest.
func (r *reconciler) stillRelieved(name string, stopped sets.Set[int]) sets.Set[int] {
	stored, known := r.relieved.Load(name)
	if !known {
		return nil
	}
	still := stopped.Intersection(stored.(sets.Set[int]))
	r.relieved.Store(name, still)
	return still
}

// stoppedIn gives the ordinals of the devices that have no proxy, by the word of a kubelet or for want
// of a Pod. A failed probe or a silent node is no such witness: that proxy may still serve.
func stoppedIn(ledger state.Ledger, replicas state.Replicas) sets.Set[int] {
	return sets.New(slices.DeleteFunc(slices.Collect(maps.Keys(ledger.Devices)), func(ordinal int) bool {
		return ledger.Devices[ordinal].Dead || !replicas.At(ordinal).Stopped()
	})...)
}
