package gateway

import (
	"cmp"
	"context"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/operator/controller/source"
	api "github.com/towline-k8s/towline/internal/translate/gateway"
)

// reportSets writes the status of a Gateway's ListenerSets.
func (s *session) reportSets(ctx context.Context, t *api.Translation) (failure error) {
	if t.Standing == nil {
		return nil
	}
	for _, report := range t.Sets {
		s.events[api.KindListenerSet].Set(report.Set, source.EventsOf(report.Findings)...)
		failure = cmp.Or(failure, s.writeSet(ctx, report.Set.DeepCopy(), t.SetStatus(report, *t.Standing)))
	}
	return failure
}

func (s *session) writeSet(ctx context.Context, set *gatewayv1.ListenerSet, want gatewayv1.ListenerSetStatus) error {
	return kube.UpdateStatus(ctx, s.client, set, func() {
		kube.MergeConditions(&set.Status.Conditions, set.Generation, want.Conditions)
		source.MergeListeners(set.Status.Listeners, want.Listeners, set.Generation)
		set.Status.Listeners = want.Listeners
	})
}

// addSetController looks after the ListenerSets that no Gateway's reconcile finds any more.
func (s *session) addSetController(mgr ctrl.Manager) error {
	if !s.installed.serves(api.KindListenerSet) {
		return nil
	}
	b := ctrl.NewControllerManagedBy(mgr).For(&gatewayv1.ListenerSet{}).
		Watches(&gatewayv1.ListenerSet{}, forgetDeleted(s.events[api.KindListenerSet])).
		Watches(&gatewayv1.Gateway{}, handler.EnqueueRequestsFromMapFunc(s.setsOf))
	for _, kind := range s.installed.among(api.RouteKinds...) {
		b.Watches(newObject(kind), handler.EnqueueRequestsFromMapFunc(s.setsOf))
	}
	return b.Complete(reconcile.Func(s.reconcileSet))
}

// setsOf gives the ListenerSets that name a Gateway, or that a route's status names.
func (s *session) setsOf(ctx context.Context, obj client.Object) (requests []reconcile.Request) {
	if _, isGateway := obj.(*gatewayv1.Gateway); isGateway {
		for _, set := range s.referring(ctx, api.RefTo(api.KindGateway, obj), api.KindListenerSet) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(set)})
		}
	}
	for _, parent := range reportedParents(obj) {
		if parent.Kind == api.KindListenerSet {
			requests = append(requests, reconcile.Request{NamespacedName: parent.Key()})
		}
	}
	return requests
}

// reconcileSet takes back what was said about a ListenerSet that is gone, or has no Gateway of ours.
func (s *session) reconcileSet(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	v, set, gw := &view{session: s, ctx: ctx}, &gatewayv1.ListenerSet{}, &gatewayv1.Gateway{}
	exists := s.Fleets.Watches(req.Namespace) && v.get(s.client, req.NamespacedName, set)
	parent, named := api.SetParent(set)
	served := exists && set.DeletionTimestamp == nil && named && s.Fleets.Watches(parent.Namespace) &&
		v.get(s.client, parent.Key(), gw) && api.Served(gw, v.GatewayClass(string(gw.Spec.GatewayClassName)))
	if served || v.err != nil {
		return kube.Result(ctx, 0, v.err)
	}
	err := s.report(ctx, []api.Ref{{Kind: api.KindListenerSet, Namespace: req.Namespace, Name: req.Name}}, nil, api.RouteKinds...)
	if status, ours := api.DisownedSet(set); ours {
		err = cmp.Or(err, s.writeSet(ctx, set, status))
	}
	return kube.Result(ctx, 0, err)
}
