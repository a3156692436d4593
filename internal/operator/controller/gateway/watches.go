package gateway

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/kube"
	api "github.com/towline-k8s/towline/internal/translate/gateway"
)

func (s *session) addGatewayController(mgr ctrl.Manager) error {
	b := ctrl.NewControllerManagedBy(mgr).For(&gatewayv1.Gateway{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8, RateLimiter: kube.BackOff()})
	for _, kind := range s.installed.among(append([]api.Kind{api.KindListenerSet, api.KindPolicy}, api.RouteKinds...)...) {
		b.Watches(newObject(kind), handler.EnqueueRequestsFromMapFunc(s.gatewaysOf))
	}
	for _, kind := range s.installed.among(api.RouteKinds...) {
		b.Watches(newObject(kind), forgetDeleted(s.events[kind]))
	}
	for _, kind := range s.installed.among(api.KindClass, api.KindGrant) {
		b.Watches(newObject(kind), s.enqueueUsers(kind))
	}
	for _, kind := range []api.Kind{api.KindNamespace, api.KindConfigMap} {
		b.Watches(metadataOf("v1", kind), s.enqueueUsers(kind))
	}
	shared := s.host.GetCache()
	b.WatchesRawSource(borrow(shared, &corev1.Service{}, s.enqueueUsers(api.KindService)))
	b.WatchesRawSource(borrow(shared, &discoveryv1.EndpointSlice{}, s.enqueueUsers(api.KindService)))
	b.WatchesRawSource(borrow(shared, &tsv1.ProxyGroup{}, s.enqueueUsers(api.KindProxyGroup)))
	b.WatchesRawSource(borrow(shared, &towlinev1.Exposure{}, s.Gateways.EnqueueAffected()))
	b.WatchesRawSource(s.Unwritten.Changes(towlinev1.SourceGateway))
	if s.UserSecrets != nil {
		b.WatchesRawSource(borrow(s.UserSecrets, metadataOf("v1", api.KindSecret), s.enqueueUsers(api.KindSecret)))
	}
	return b.Complete(reconcile.Func(s.reconcileGateway))
}

// forgetDeleted drops what was told about a route, which has no reconcile of its own to do so.
func forgetDeleted(events *kube.Events) handler.EventHandler {
	return handler.Funcs{DeleteFunc: func(_ context.Context, e event.DeleteEvent, _ workqueue.TypedRateLimitingInterface[reconcile.Request]) {
		events.Forget(client.ObjectKeyFromObject(e.Object))
	}}
}

// enqueueUsers reconciles the Gateways on which a change to an object of a kind bears.
func (s *session) enqueueUsers(kind api.Kind) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) []reconcile.Request {
		ref := api.RefTo(kind, obj)
		if _, isSlice := obj.(*discoveryv1.EndpointSlice); isSlice {
			ref.Name = obj.GetLabels()[discoveryv1.LabelServiceName]
		} else if kind == api.KindGrant {
			ref.Name = ""
		}
		return s.gatewaysUsing(ctx, ref, referringKinds...)
	})
}

// gatewaysUsing finds the Gateways that refer to an object, themselves or through objects of some kinds.
func (s *session) gatewaysUsing(ctx context.Context, ref api.Ref, kinds ...api.Kind) []reconcile.Request {
	var requests []reconcile.Request
	for _, user := range s.referring(ctx, ref, kinds...) {
		requests = append(requests, s.gatewaysOf(ctx, user)...)
	}
	return requests
}

// referring is find for an event handler, which can only log a failure.
func (s *session) referring(ctx context.Context, ref api.Ref, kinds ...api.Kind) []client.Object {
	users, err := s.find(ctx, indexRefers, ref, kinds...)
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "looking up dependent objects")
	}
	return users
}

// gatewaysOf gives the Gateways that a Gateway, ListenerSet, route or policy is part of, or that its status still names.
func (s *session) gatewaysOf(ctx context.Context, obj client.Object) []reconcile.Request {
	if _, isGateway := obj.(*gatewayv1.Gateway); isGateway {
		return []reconcile.Request{{NamespacedName: client.ObjectKeyFromObject(obj)}}
	}
	_, isPolicy := obj.(*gatewayv1.BackendTLSPolicy)
	var requests []reconcile.Request
	for _, ref := range append(api.References(obj), reportedParents(obj)...) {
		switch set := (&gatewayv1.ListenerSet{}); {
		case ref.Kind == api.KindGateway:
			requests = append(requests, reconcile.Request{NamespacedName: ref.Key()})
		case ref.Kind == api.KindListenerSet && s.installed.serves(ref.Kind) && s.client.Get(ctx, ref.Key(), set) == nil:
			requests = append(requests, s.gatewaysOf(ctx, set)...)
		case ref.Kind == api.KindService && isPolicy:
			requests = append(requests, s.gatewaysUsing(ctx, ref, api.RouteKinds...)...)
			requests = append(requests, s.gatewaysUsing(ctx, ref, api.KindGateway, api.KindListenerSet)...) // for their authenticators
		}
	}
	return requests
}

// borrow watches a kind in a cache that outlives the controller.
func borrow(from cache.Cache, obj client.Object, h handler.EventHandler) source.Source {
	return namedSource{fmt.Sprintf("borrowed %T", obj),
		func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			informer, err := from.GetInformer(ctx, obj)
			if err != nil {
				return err
			}
			return (&source.Informer{Informer: borrowed{informer, ctx}, Handler: h}).Start(ctx, queue)
		}}
}

// namedSource is a source that the controller can name in its log.
type namedSource struct {
	name string
	source.Func
}

func (n namedSource) String() string { return n.name }

// borrowed is an informer that drops its handlers when a context ends.
type borrowed struct {
	cache.Informer
	until context.Context
}

// AddEventHandlerWithOptions is the method by which source.Informer adds its handler.
func (b borrowed) AddEventHandlerWithOptions(h toolscache.ResourceEventHandler,
	options toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	registration, err := b.Informer.AddEventHandlerWithOptions(h, options)
	if err == nil {
		context.AfterFunc(b.until, func() { _ = b.RemoveEventHandler(registration) }) // It fails only for another informer's handler.
	}
	return registration, err
}
