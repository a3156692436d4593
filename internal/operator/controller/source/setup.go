package source

import (
	"context"
	"errors"
	"net"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/operator/controller/egress"
	"github.com/towline-k8s/towline/internal/translate"
)

const (
	// indexSource finds the Exposures of an object, by its Source, and those of a kind.
	indexSource = "source"
	// indexKeeper finds the Exposures that will keep their device, by keptName.
	indexKeeper = "keeper"
	// indexService finds the EndpointSlices of a Service, and the Ingresses that use it.
	indexService = "service"
	// These find the objects that name a ProxyGroup or an IngressClass.
	indexGroup = "proxyGroup"
	indexClass = "ingressClass"
)

// Setup adds the controllers for Ingresses, Services, Connectors, TailnetEgress objects and
// kube-apiserver groups, and their gauges, to mgr. It returns what does the same for Gateways.
func Setup(ctx context.Context, mgr ctrl.Manager, fleets *fleet.Manager,
	egresses *egress.Manager, defaults translate.Defaults, verdicts *Verdicts, unwritten *kube.Unwritten) (Gateways, error) {
	live, err := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return Gateways{}, err
	}
	s := &shared{
		client: mgr.GetClient(), live: live, fleets: fleets, egress: egresses, defaults: defaults, verdicts: verdicts, unwritten: unwritten,
		reserved: cache.NewExpiring(), created: cache.NewExpiring(), listed: cache.NewExpiring(), waiting: newWaitlist(),
		resolver: net.DefaultResolver,
	}
	return Gateways{s}, s.startAll(ctx, mgr)
}

func (s *shared) startAll(ctx context.Context, mgr ctrl.Manager) error {
	indexer := mgr.GetFieldIndexer()
	if err := errors.Join(addIndexes(ctx, indexer), addDomainIndexes(ctx, indexer), addAddressIndexes(ctx, indexer),
		s.addGauges(ctx, mgr)); err != nil {
		return err
	}
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	callers := &podWatch{client: s.client, core: core.RESTClient()}
	ingresses, services := &networkingv1.IngressList{}, &corev1.ServiceList{}
	return errors.Join(
		start(mgr, s, ingressKind, func(b *builder.Builder) {
			b.Watches(&corev1.Service{}, kube.EnqueueIndexed(s.client, ingresses, indexService, kube.Key))
			b.Watches(&discoveryv1.EndpointSlice{}, kube.EnqueueIndexed(s.client, ingresses, indexService, func(slice client.Object) string {
				return serviceOf(slice).String()
			}))
			b.Watches(&tsv1.ProxyGroup{}, kube.EnqueueIndexed(s.client, ingresses, indexGroup, client.Object.GetName))
			b.Watches(&towlinev1.Exposure{}, handler.EnqueueRequestsFromMapFunc(s.rivals),
				builder.WithPredicates(predicate.GenerationChangedPredicate{}))
			b.Watches(&networkingv1.IngressClass{}, kube.EnqueueIndexed(s.client, ingresses, indexClass, client.Object.GetName))
		}),
		start(mgr, s, s.serviceKind(), func(b *builder.Builder) {
			b.Watches(&discoveryv1.EndpointSlice{},
				handler.EnqueueRequestsFromMapFunc(func(_ context.Context, slice client.Object) []reconcile.Request {
					return []reconcile.Request{{NamespacedName: serviceOf(slice)}}
				}))
			b.Watches(&corev1.Service{}, handler.EnqueueRequestsFromMapFunc(s.aliasUser))
			b.Watches(&tsv1.ProxyGroup{}, kube.EnqueueIndexed(s.client, services, indexGroup, client.Object.GetName))
		}),
		start(mgr, s, connectorKind, func(*builder.Builder) {}),
		start(mgr, s, tailnetEgressKind(callers), callers.attach),
		start(mgr, s, groupKind, func(b *builder.Builder) {
			issuer := kube.EnqueueNamed("", func(client.Object) string { return s.defaults.SingleSignOn.ProxyGroup })
			b.Named("kube-apiserver").Watches(&towlinev1.OIDCClient{}, issuer)
		}),
	)
}

// start runs the reconciler for one kind. watch adds what its translation depends on.
func start[T client.Object](mgr ctrl.Manager, s *shared, k kind[T], watch func(*builder.Builder)) error {
	r := &reconciler[T]{shared: s, kind: k, objects: s.client, events: kube.NewEvents(kube.Recorder(mgr))}
	b := ctrl.NewControllerManagedBy(mgr).For(k.empty).
		WithOptions(kube.Workers(8, r.isBulk)).
		Watches(&towlinev1.Exposure{}, s.enqueueAffected(k.name)).
		WatchesRawSource(s.unwritten.Changes(k.name))
	watch(b)
	return b.Complete(r)
}

// isBulk picks the objects that have no Exposure, and so serve nothing yet.
func (r *reconciler[T]) isBulk(req reconcile.Request) bool {
	having := client.MatchingFields{indexSource: r.source(req).String()}
	n, err := kube.Count(r.client, &towlinev1.ExposureList{}, having)(context.Background())
	return err == nil && n == 0
}

func serviceOf(slice client.Object) client.ObjectKey {
	return client.ObjectKey{Namespace: slice.GetNamespace(), Name: slice.GetLabels()[discoveryv1.LabelServiceName]}
}

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	group := func(obj client.Object) []string {
		return []string{strings.TrimSpace(obj.GetAnnotations()[names.AnnotationProxyGroup])}
	}
	return errors.Join(
		kube.Index(ctx, indexer, &towlinev1.Exposure{}, indexSource, func(e *towlinev1.Exposure) []string {
			return []string{e.Spec.Source.String(), string(e.Spec.Source.Kind)}
		}),
		kube.Index(ctx, indexer, &towlinev1.Exposure{}, indexKeeper, func(e *towlinev1.Exposure) []string {
			if e.Spec.Device == nil || !e.Spec.Device.Keep {
				return nil
			}
			return []string{keptName(e.Spec)}
		}),
		kube.Index(ctx, indexer, &discoveryv1.EndpointSlice{}, indexService, func(s *discoveryv1.EndpointSlice) []string {
			return []string{serviceOf(s).String()}
		}),
		kube.Index[client.Object](ctx, indexer, &corev1.Service{}, indexGroup, group),
		kube.Index[client.Object](ctx, indexer, &networkingv1.Ingress{}, indexGroup, group),
		kube.Index(ctx, indexer, &networkingv1.Ingress{}, indexService, func(ing *networkingv1.Ingress) []string {
			keys := kube.Keys(ing.Namespace, translate.IngressBackends(ing))
			for _, service := range translate.AuthenticatorServices(ing) {
				keys = append(keys, service.Namespace+"/"+service.Service)
			}
			return keys
		}),
		kube.Index(ctx, indexer, &networkingv1.Ingress{}, indexClass, func(ing *networkingv1.Ingress) []string {
			return []string{ptr.Deref(ing.Spec.IngressClassName, "")}
		}),
	)
}
