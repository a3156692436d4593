package source

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/translate/gateway"
)

// Gateways follows Gateways as the other kinds are followed. Their CRDs can
// come and go, so the watches and the controller are the caller's.
type Gateways struct{ *shared }

// GatewayAPI is the cluster's Gateway API, as it is installed now.
type GatewayAPI struct {
	// Client reads and writes Gateways, and Events records events about them.
	Client client.Client
	Events *kube.Events
	// View adds the Gateway API's look-ups to base, for a Gateway that has
	// these Exposures. failure gives the first look-up that failed.
	View func(ctx context.Context, base translate.Cluster, existing []*towlinev1.Exposure) (view gateway.Cluster, failure func() error)
}

// Reconcile keeps one Gateway's Exposure and status. It also gives the
// translation, which is empty for a Gateway that is gone or not ours, and nil
// if nothing is known.
func (g Gateways) Reconcile(ctx context.Context, req reconcile.Request, api GatewayAPI) (*gateway.Translation, reconcile.Result, error) {
	var translation *gateway.Translation
	var cluster *cachedCluster
	gateways := kind[*gatewayv1.Gateway]{
		name: towlinev1.SourceGateway, empty: &gatewayv1.Gateway{},
		translate: func(gw *gatewayv1.Gateway, c *cachedCluster) translate.Result {
			view, failure := api.View(ctx, c, c.existing)
			translation, cluster = gateway.Translate(gw, view, g.defaults), c
			c.err = cmp.Or(c.err, failure())
			return translation.Result
		},
		show: func(gw *gatewayv1.Gateway, o outcome) { showGateway(gw, o, translation) },
	}
	result, err := (&reconciler[*gatewayv1.Gateway]{g.shared, gateways, api.Client, api.Events}).Reconcile(ctx, req)
	switch {
	case cluster == nil && err == nil && g.fleets.Watches(req.Namespace):
		return &gateway.Translation{}, result, nil
	case cluster == nil || cluster.err != nil:
		return nil, result, err
	}
	return translation, result, err
}

// EnqueueAffected brings back the Gateways that an Exposure's change affects.
func (g Gateways) EnqueueAffected() handler.EventHandler {
	return g.enqueueAffected(towlinev1.SourceGateway)
}

// RetireAll removes the Exposures of all Gateways, for a cluster that no longer has the kind.
func (g Gateways) RetireAll(ctx context.Context) error {
	for object := range g.verdicts.All() {
		if object.Kind == towlinev1.SourceGateway {
			g.verdicts.set(object, nil)
		}
	}
	orphans, err := g.exposuresOf(ctx, string(towlinev1.SourceGateway))
	return cmp.Or(err, g.retire(ctx, orphans, nil))
}

func showGateway(gw *gatewayv1.Gateway, o outcome, translation *gateway.Translation) {
	if o.Form == translate.FormNone {
		disown(gw, o)
		return
	}
	translation.Standing = &gateway.Standing{
		Confirmed: o.current != nil && o.current.Ready(), Blocked: o.obstacle(), Problem: o.problem(), Identity: o.published(),
	}
	want := translation.Status(*translation.Standing)
	kube.MergeConditions(&gw.Status.Conditions, gw.Generation, want.Conditions, gateway.OptionalConditions...)
	MergeListeners(gw.Status.Listeners, want.Listeners, gw.Generation)
	gw.Status.Addresses, gw.Status.Listeners, gw.Status.AttachedListenerSets = want.Addresses, want.Listeners, want.AttachedListenerSets
}

// MergeListeners dates the conditions in want, as those of the listeners that an object had.
func MergeListeners[T gatewayv1.ListenerStatus | gatewayv1.ListenerEntryStatus](had, want []T, generation int64) {
	for i := range want {
		l := gatewayv1.ListenerStatus(want[i])
		var conditions []metav1.Condition
		if at := slices.IndexFunc(had, func(old T) bool { return gatewayv1.ListenerStatus(old).Name == l.Name }); at >= 0 {
			conditions = gatewayv1.ListenerStatus(had[at]).Conditions
		}
		kube.MergeConditions(&conditions, generation, l.Conditions, string(gatewayv1.ListenerConditionOverlappingTLSConfig))
		l.Conditions = conditions
		want[i] = T(l)
	}
}

// disown takes back our status, unless another controller has written its own by now.
func disown(gw *gatewayv1.Gateway, o outcome) {
	if !slices.ContainsFunc(gw.Status.Addresses, func(a gatewayv1.GatewayStatusAddress) bool { return o.wasOurs(a.Value) }) {
		return
	}
	gw.Status.Addresses, gw.Status.Listeners, gw.Status.AttachedListenerSets = nil, nil, nil
	kube.MergeConditions(&gw.Status.Conditions, gw.Generation, nil, gateway.OptionalConditions...)
	for _, conditionType := range []gatewayv1.GatewayConditionType{gatewayv1.GatewayConditionAccepted, gatewayv1.GatewayConditionProgrammed} {
		kube.SetCondition(&gw.Status.Conditions, gw.Generation, metav1.Condition{
			Type: string(conditionType), Status: metav1.ConditionUnknown,
			Reason: string(gatewayv1.GatewayReasonPending), Message: "Towline no longer serves it",
		})
	}
}
