package wide

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/operator/controller/egress"
)

const (
	// parallelism is how many writes are under way at once.
	parallelism = 16
	// podsSlice ends the name of a slice that lists the pool's Pods.
	podsSlice = "pods"
	// sliceManager keeps Kubernetes' own controllers off a slice.
	sliceManager = "towline.dev"
)

// read gives the stored object that meta describes, or else a new one. Another's object of that name is a Problem.
func read[T any, P interface {
	*T
	client.Object
}](ctx context.Context, from client.Reader, meta metav1.ObjectMeta) (P, error) {
	obj, kind := P(new(T)), reflect.TypeFor[T]().Name()
	switch err := from.Get(ctx, client.ObjectKey{Namespace: meta.Namespace, Name: meta.Name}, obj); {
	case apierrors.IsNotFound(err):
		obj.SetNamespace(meta.Namespace)
		obj.SetName(meta.Name)
		return obj, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s %s: %w", kind, meta.Name, err)
	}
	return obj, kube.CheckOwner(kind, obj, &meta)
}

func tcpPort(name string, port, podPort int32) corev1.ServicePort {
	return corev1.ServicePort{Name: name, Protocol: corev1.ProtocolTCP, Port: port, TargetPort: intstr.FromInt32(podPort)}
}

// ensureService keeps a Service that has no selector. clusterIP is for a new one.
func (p *pass) ensureService(
	ctx context.Context, meta metav1.ObjectMeta, clusterIP string, ports ...corev1.ServicePort,
) (*corev1.Service, error) {
	svc, err := read[corev1.Service](ctx, p.client, meta)
	if err != nil {
		return nil, err
	}
	if svc.ResourceVersion == "" {
		svc.Spec.ClusterIP = clusterIP
	}
	return svc, p.egress.Write(ctx, svc, meta.Labels, func() {
		svc.OwnerReferences, svc.Spec.Ports, svc.Spec.Selector = meta.OwnerReferences, ports, nil
	})
}

// route makes Pods of the egress pool a Service's endpoints.
func (p *pass) route(ctx context.Context, svc *corev1.Service, pods state.Replicas) error {
	if len(svc.Spec.IPFamilies) == 0 {
		return fmt.Errorf("someone has changed the type of Service %s/%s: delete it", svc.Namespace, svc.Name)
	}
	family := svc.Spec.IPFamilies[0]
	return p.ensureSlice(ctx, svc, podsSlice, family, egress.Endpoints(pods, family))
}

// sliceName has a dot, which no Service's name has, so no two Services share one.
func sliceName(service, part string) string { return service + "." + part }

func (p *pass) ensureSlice(
	ctx context.Context, svc *corev1.Service, part string, family corev1.IPFamily, endpoints []discoveryv1.Endpoint,
) error {
	meta := metav1.ObjectMeta{Namespace: svc.Namespace, Name: sliceName(svc.Name, part), Labels: maps.Clone(svc.Labels)}
	meta.Labels[discoveryv1.LabelServiceName], meta.Labels[discoveryv1.LabelManagedBy] = svc.Name, sliceManager
	if svc.Spec.ClusterIP == corev1.ClusterIPNone {
		meta.Labels[corev1.IsHeadlessService] = "" // kube-proxy then does not watch it.
	}
	slice, err := read[discoveryv1.EndpointSlice](ctx, p.client, meta)
	if err != nil {
		return err
	}
	return p.egress.Write(ctx, slice, meta.Labels, func() {
		slice.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: svc.Name, UID: svc.UID}}
		slice.AddressType, slice.Ports, slice.Endpoints = discoveryv1.AddressType(family), egress.EndpointPorts(svc), endpoints
	})
}

// prune deletes the Services and EndpointSlices that nothing asks for.
func (p *pass) prune(ctx context.Context) error {
	wanted := sets.New[client.ObjectKey]()
	routed := func(key client.ObjectKey) {
		wanted.Insert(key, client.ObjectKey{Namespace: key.Namespace, Name: sliceName(key.Name, podsSlice)})
	}
	for name := range p.peers {
		routed(p.fleets.Key(peerService(name)))
	}
	for _, o := range p.objects {
		name := o.Spec.Source.Name
		routed(p.fleets.Key(names.EgressPool))
		routed(o.key(names.ProxyService(name)))
		wanted.Insert(o.key(name))
		for _, each := range o.peers {
			if p.services[each.name] != nil {
				wanted.Insert(o.key(sliceName(name, shardOf(each.name))))
			}
		}
	}
	unwanted := slices.DeleteFunc(slices.Clone(p.stored), func(obj client.Object) bool {
		return wanted.Has(client.ObjectKeyFromObject(obj)) || obj.GetDeletionTimestamp() != nil
	})
	// Each deletion brings on another pass, for the rest. One that fails holds up no other.
	failures := make([]error, min(len(unwanted), 2*newPerPass))
	workqueue.ParallelizeUntil(ctx, parallelism, len(failures), func(i int) {
		failures[i] = kube.Delete(ctx, p.client, unwanted[i].DeepCopyObject().(client.Object))
	})
	return cmp.Or(failures...)
}
