package gateway

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/operator/controller/source"
	api "github.com/towline-k8s/towline/internal/translate/gateway"
)

// The CRDs' limits on the entries of all controllers together.
const (
	maxParents   = 32
	maxAncestors = 16
)

// entry is what one controller says about one parent of a route, or one ancestor of a policy.
type entry = gatewayv1.RouteParentStatus

// reportRoutes writes the entries of a Gateway and its ListenerSets on their routes.
func (s *session) reportRoutes(ctx context.Context, parents []api.Ref, reports []api.RouteReport) error {
	want := map[client.Object][]entry{}
	for _, report := range reports {
		route := report.Route.Object.(client.Object)
		want[route] = report.Parents
		s.events[report.Route.Kind].Set(route, source.EventsOf(report.Findings)...)
	}
	return s.report(ctx, parents, want, api.RouteKinds...)
}

// reportPolicies writes the Gateway's entry on the policies that it uses.
func (s *session) reportPolicies(ctx context.Context, gateway api.Ref, reports []*api.PolicyReport) error {
	ancestor := gatewayv1.ParentReference{
		Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: new(gatewayv1.Kind(gateway.Kind)),
		Namespace: new(gatewayv1.Namespace(gateway.Namespace)), Name: gatewayv1.ObjectName(gateway.Name),
	}
	want := map[client.Object][]entry{}
	for _, report := range reports {
		want[report.Policy] = []entry{{ParentRef: ancestor, ControllerName: names.GatewayController, Conditions: report.Conditions()}}
	}
	return s.report(ctx, []api.Ref{gateway}, want, api.KindPolicy)
}

// report gives objects their entries for some parents, and takes those from
// all others of those kinds. One that fails holds up no other.
func (s *session) report(ctx context.Context, parents []api.Ref, want map[client.Object][]entry, kinds ...api.Kind) (failure error) {
	current := map[string]bool{}
	for obj, entries := range want {
		current[string(obj.GetUID())] = true
		failure = cmp.Or(failure, s.writeEntries(ctx, obj, parents, entries))
	}
	for _, parent := range parents {
		stale, err := s.find(ctx, indexReported, parent, kinds...)
		failure = cmp.Or(failure, err)
		for _, obj := range stale {
			if !current[string(obj.GetUID())] {
				current[string(obj.GetUID())] = true
				failure = cmp.Or(failure, s.writeEntries(ctx, obj, parents, nil))
			}
		}
	}
	return failure
}

func (s *session) writeEntries(ctx context.Context, cached client.Object, parents []api.Ref, want []entry) error {
	obj := cached.DeepCopyObject().(client.Object)
	return kube.UpdateStatus(ctx, s.client, obj, func() {
		if route, ok := api.AsRoute(obj); ok {
			route.Status.Parents = inOrderOf(route.Parents, mergeEntries(obj, parents, want, maxParents))
			return
		}
		ancestors := []gatewayv1.PolicyAncestorStatus{}
		for _, e := range mergeEntries(obj, parents, want, maxAncestors) {
			ancestors = append(ancestors,
				gatewayv1.PolicyAncestorStatus{AncestorRef: e.ParentRef, ControllerName: e.ControllerName, Conditions: e.Conditions})
		}
		obj.(*gatewayv1.BackendTLSPolicy).Status.Ancestors = ancestors
	})
}

// mergeEntries makes want our entries for some parents, as far as there is room.
// All others keep their content and their places.
func mergeEntries(obj client.Object, parents []api.Ref, want []entry, limit int) []entry {
	same := func(a entry) func(entry) bool {
		return func(b entry) bool {
			return a.ControllerName == b.ControllerName && reflect.DeepEqual(a.ParentRef, b.ParentRef)
		}
	}
	// The list is required, so it may be empty but not null.
	entries := slices.DeleteFunc(append([]entry{}, entriesOf(obj)...), func(e entry) bool {
		parent, ok := api.Parent(e.ParentRef, obj.GetNamespace())
		return e.ControllerName == names.GatewayController && ok && slices.Contains(parents, parent) && !slices.ContainsFunc(want, same(e))
	})
	for _, w := range want {
		at := slices.IndexFunc(entries, same(w))
		if at < 0 && len(entries) >= limit {
			continue
		}
		if at < 0 {
			at, entries = len(entries), append(entries, entry{ParentRef: w.ParentRef, ControllerName: w.ControllerName})
		}
		kube.MergeConditions(&entries[at].Conditions, obj.GetGeneration(), w.Conditions, string(gatewayv1.RouteConditionPartiallyInvalid))
	}
	return entries
}

// inOrderOf sorts a route's entries as its parentRefs are, if all are ours.
// Among another controller's they stay put, lest each undo the other's order.
func inOrderOf(parents []gatewayv1.ParentReference, entries []entry) []entry {
	position := func(e entry) int {
		return slices.IndexFunc(parents, func(p gatewayv1.ParentReference) bool { return reflect.DeepEqual(p, e.ParentRef) })
	}
	if !slices.ContainsFunc(entries, func(e entry) bool { return e.ControllerName != names.GatewayController }) {
		slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(position(a), position(b)) })
	}
	return entries
}
