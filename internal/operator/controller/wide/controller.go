// Package wide is the cluster's side of TailnetEgress: a Service for each peer, the two Services
// beside each object, and the endpoints of all of them. Objects share a peer's Service, as its
// MagicDNS name can have only one address, so one pass looks at them all and writes what differs.
package wide

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/operator/controller/egress"
)

// +kubebuilder:rbac:groups="",resources=services,verbs=create;delete
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=create;patch;delete
// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices/restricted,verbs=create

const (
	// index finds the Exposures of wide egress, and the Services and EndpointSlices of this package, under the value indexed.
	index, indexed = "wide", "true"
	// pause is the least time between two passes. It gathers a burst of changes, and lets the cache show the last pass's writes.
	pause = 250 * time.Millisecond
)

// Controller keeps the paths from Pods to the egress pool.
type Controller struct {
	client client.Client
	fleets *fleet.Manager
	egress *egress.Manager

	lastPass time.Time
	paths    atomic.Pointer[map[types.UID]Path]
	// exposures is the queue of the Exposure controller, once that has started.
	exposures atomic.Pointer[kube.Queue]
}

// Path is how far Pods can reach one Exposure.
type Path struct {
	// ClusterName leads to the health port of the egress pool.
	ClusterName string
	// Pods are the endpoints of its proxy's Service.
	Pods sets.Set[types.UID]
	// Peers is how many its headless Service lists.
	Peers   int32
	Problem *towlinev1.Problem
}

// New returns a Controller, which needs Setup.
func New(c client.Client, fleets *fleet.Manager, egresses *egress.Manager) *Controller {
	return &Controller{client: c, fleets: fleets, egress: egresses}
}

// Setup adds the controller to mgr.
func (c *Controller) Setup(ctx context.Context, mgr ctrl.Manager) error {
	var errs []error
	for _, kind := range []client.Object{&towlinev1.Exposure{}, &corev1.Service{}, &discoveryv1.EndpointSlice{}} {
		errs = append(errs, kube.Index(ctx, mgr.GetFieldIndexer(), kind, index, func(obj client.Object) []string {
			if !c.concerns(obj) {
				return nil
			}
			return []string{indexed}
		}))
	}
	b := ctrl.NewControllerManagedBy(mgr).Named("wide-egress").WithOptions(controller.Options{RateLimiter: kube.BackOff()})
	for _, kind := range []client.Object{
		&towlinev1.Exposure{}, &corev1.Service{}, &discoveryv1.EndpointSlice{}, &corev1.Pod{}, &corev1.ConfigMap{},
	} {
		b = b.Watches(kind, kube.EnqueueIf(client.ObjectKey{Name: names.EgressPool}, c.concerns))
	}
	return errors.Join(append(errs, b.Complete(c))...)
}

// concerns picks what is of wide egress or its pool. Outside the operator's namespace, that is only an object's own two Services.
func (c *Controller) concerns(obj client.Object) bool {
	if e, ok := obj.(*towlinev1.Exposure); ok {
		return e.Spec.WideEgress != nil
	}
	labels := obj.GetLabels()
	switch parent := labels[names.LabelParentType]; {
	case labels[names.LabelManaged] != "true":
		return false
	case parent == names.ParentTailnetEgress:
		return true
	default:
		ofPool := parent == names.ParentPool && labels[names.LabelParent] == names.EgressPool
		return obj.GetNamespace() == c.fleets.Namespace && (parent == names.ParentPeer || ofPool)
	}
}

// WatchPaths makes the Exposure controller hear of each change to a Path.
func (c *Controller) WatchPaths(b *builder.Builder) *builder.Builder {
	return b.WatchesRawSource(source.Func(func(_ context.Context, queue kube.Queue) error {
		c.exposures.Store(&queue)
		return nil
	}))
}

// Path gives what the last pass found, if that has seen the Exposure.
func (c *Controller) Path(e *towlinev1.Exposure) (path Path, known bool) {
	if paths := c.paths.Load(); paths != nil {
		path, known = (*paths)[e.UID]
	}
	return path, known
}

// Reconcile makes one pass.
func (c *Controller) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	if left := pause - time.Since(c.lastPass); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	defer func() { c.lastPass = time.Now() }()
	p, err := c.gather(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	if len(p.objects) == 0 {
		return kube.Result(ctx, 0, p.prune(ctx))
	}
	// A Service that the cache does not show yet would be taken off the lists.
	refusal := p.providePeers(ctx)
	if kube.Outdated(refusal) {
		return kube.Result(ctx, 0, refusal)
	}
	unrouted := p.routePeers(ctx)
	paths, routeErr := map[types.UID]Path{}, unrouted
	for _, o := range p.objects {
		path, err := p.publish(ctx, o, refusal)
		if kube.Outdated(err) {
			routeErr = cmp.Or(routeErr, err)
			if last, known := c.Path(o.Exposure); known {
				paths[o.UID] = last
			}
			continue
		}
		if len(o.peers) > 0 {
			path.Problem = kube.Worst(path.Problem, refused(unrouted))
		}
		paths[o.UID] = path
	}
	c.announce(p.objects, paths)
	// The gate and the drain take this Service's word for all the others, so it comes last.
	if routeErr == nil {
		routeErr = p.routeHealth(ctx)
	}
	return kube.Result(ctx, c.fleets.Poll(), cmp.Or(routeErr, p.prune(ctx)))
}

// pass is what one reconcile has found, and what it has made so far.
type pass struct {
	*Controller
	// objects has the oldest first.
	objects []*object
	peers   map[string]*peer
	// pods are those of the egress pool that can take traffic.
	pods state.Replicas
	// stored are this package's Services and EndpointSlices. They share memory with the cache.
	stored []client.Object
	// services has the Service of each peer that has one.
	services map[string]*corev1.Service
	// named are the targets of egress Services, if there is a nameserver.
	named sets.Set[string]
}

func (c *Controller) gather(ctx context.Context) (*pass, error) {
	var (
		exposures      towlinev1.ExposureList
		services       corev1.ServiceList
		endpointSlices discoveryv1.EndpointSliceList
	)
	for _, list := range []client.ObjectList{&exposures, &services, &endpointSlices} {
		if err := c.client.List(ctx, list, client.MatchingFields{index: indexed}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, fmt.Errorf("reading what wide egress has: %w", err)
		}
	}
	p, peerAt := &pass{Controller: c, services: map[string]*corev1.Service{}}, map[string]string{}
	listed := map[client.ObjectKey][]string{}
	for i := range services.Items {
		svc := &services.Items[i]
		if name := svc.Annotations[wire.AnnotationPeer]; client.ObjectKeyFromObject(svc) == c.fleets.Key(peerService(name)) {
			p.services[name], peerAt[svc.Spec.ClusterIP] = svc, name
		}
		p.stored = append(p.stored, svc)
	}
	for i := range endpointSlices.Items {
		slice := &endpointSlices.Items[i]
		key := client.ObjectKey{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		for _, endpoint := range slice.Endpoints {
			if name := peerAt[endpoint.Addresses[0]]; name != "" {
				listed[key] = append(listed[key], name)
			}
		}
		p.stored = append(p.stored, slice)
	}
	for i := range exposures.Items {
		if e := &exposures.Items[i]; e.DeletionTimestamp == nil && e.Spec.Device != nil {
			o := &object{Exposure: e}
			o.listed = sets.New(listed[o.key(e.Spec.Source.Name)]...)
			p.objects = append(p.objects, o)
		}
	}
	slices.SortFunc(p.objects, byAge)
	if err := p.observe(ctx); err != nil {
		return nil, err
	}
	p.peers = admit(p.objects, p.services)
	return p, p.findNamed(ctx)
}

// findNamed finds the names that the nameserver gives to egress Services. The poll notices a change.
func (p *pass) findNamed(ctx context.Context) error {
	if nameservers, err := kube.Count(p.client, &tsv1.DNSConfigList{})(ctx); nameservers == 0 || len(p.peers) == 0 {
		return err
	}
	var all towlinev1.ExposureList
	err := p.client.List(ctx, &all, client.UnsafeDisableDeepCopy)
	p.named = sets.New[string]()
	for i := range all.Items {
		if egress := all.Items[i].Spec.Egress; egress != nil {
			p.named.Insert(egress.FQDN)
		}
	}
	return err
}

func byAge(a, b *object) int { return kube.ByAge(a.Exposure, b.Exposure) }

// observe finds the Pods that can take traffic, and those that serve each object.
func (p *pass) observe(ctx context.Context) error {
	for _, o := range p.objects {
		replicas, err := p.fleets.ObserveExposure(ctx, o.Exposure)
		if err != nil {
			return err
		}
		o.serving = slices.DeleteFunc(replicas.Running(), func(r state.Replica) bool { return !r.Report.Exposures[o.Name].Serving })
	}
	pods, err := p.fleets.Observe(ctx, names.EgressPool)
	p.pods = slices.DeleteFunc(pods, func(r state.Replica) bool { return !r.Alive() })
	return err
}

// announce stores the Paths, and reconciles the Exposures whose Path has changed.
func (c *Controller) announce(objects []*object, paths map[types.UID]Path) {
	before, queue := c.paths.Swap(&paths), c.exposures.Load()
	for _, o := range objects {
		if queue != nil && (before == nil || !reflect.DeepEqual((*before)[o.UID], paths[o.UID])) {
			(*queue).Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(o.Exposure)})
		}
	}
}
