package gateway

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
	api "github.com/towline-k8s/towline/internal/translate/gateway"
)

const (
	// indexRefers finds the Gateways, ListenerSets, routes and policies that refer to an object.
	indexRefers = "refers"
	// indexReported finds the routes and policies whose status has our entry for a Gateway or ListenerSet.
	indexReported = "reported"
)

// referringKinds are those that refer to other objects.
var referringKinds = append([]api.Kind{api.KindGateway, api.KindListenerSet, api.KindPolicy}, api.RouteKinds...)

func (s *session) addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	var errs []error
	for _, kind := range s.installed.among(referringKinds...) {
		errs = append(errs,
			kube.Index(ctx, indexer, newObject(kind), indexRefers, func(obj client.Object) []string { return keys(api.References(obj)) }),
			kube.Index(ctx, indexer, newObject(kind), indexReported, func(obj client.Object) []string { return keys(reportedParents(obj)) }))
	}
	return errors.Join(errs...)
}

func keys(refs []api.Ref) []string {
	keys := make([]string, len(refs))
	for i, ref := range refs {
		keys[i] = ref.String()
	}
	return keys
}

// reportedParents lists the Gateways and ListenerSets for which the status of a route or policy has our entry.
func reportedParents(obj client.Object) []api.Ref {
	var parents []api.Ref
	for _, entry := range entriesOf(obj) {
		if parent, ok := api.Parent(entry.ParentRef, obj.GetNamespace()); ok && entry.ControllerName == names.GatewayController {
			parents = append(parents, parent)
		}
	}
	return parents
}

// entriesOf gives a route's parents, or a policy's ancestors in the same form.
func entriesOf(obj client.Object) []gatewayv1.RouteParentStatus {
	if route, ok := api.AsRoute(obj); ok {
		return route.Status.Parents
	}
	var entries []gatewayv1.RouteParentStatus
	if policy, ok := obj.(*gatewayv1.BackendTLSPolicy); ok {
		for _, a := range policy.Status.Ancestors {
			entries = append(entries,
				gatewayv1.RouteParentStatus{ParentRef: a.AncestorRef, ControllerName: a.ControllerName, Conditions: a.Conditions})
		}
	}
	return entries
}

// find lists the objects of some kinds that an index holds under ref. They
// are the cache's own, and must be copied before any change.
func (s *session) find(ctx context.Context, index string, ref api.Ref, kinds ...api.Kind) ([]client.Object, error) {
	var found []client.Object
	for _, kind := range s.installed.among(kinds...) {
		list := newList(kind)
		if err := s.client.List(ctx, list, client.MatchingFields{index: ref.String()}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		err := meta.EachListItem(list, func(obj runtime.Object) error {
			found = append(found, obj.(client.Object))
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}
