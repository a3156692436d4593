package source

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// +kubebuilder:rbac:groups=discovery.k8s.io,resources=endpointslices,verbs=get;list;watch
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingressclasses,verbs=get;list;watch

// cachedCluster answers one translation's look-ups from the cache. It keeps
// the first failure, after which the translation must not be used.
type cachedCluster struct {
	*shared
	ctx context.Context
	// existing are the Exposures of the object that is translated.
	existing []*towlinev1.Exposure
	err      error
	// unwatched is set by a look-up whose answer can change with no event for the object.
	unwatched bool
	// firstLookUp is when the translation first asked for a DNS name.
	firstLookUp time.Time
	// nodes is nil until it is needed.
	nodes *corev1.NodeList
}

func lookUp[T any, P interface {
	*T
	client.Object
}](c *cachedCluster, namespace, name string) P {
	obj := P(new(T))
	if err := c.client.Get(c.ctx, client.ObjectKey{Namespace: namespace, Name: name}, obj); err != nil {
		c.err = cmp.Or(c.err, client.IgnoreNotFound(err))
		return nil
	}
	return obj
}

func (c *cachedCluster) Service(namespace, name string) *corev1.Service {
	if !c.fleets.Watches(namespace) {
		return nil
	}
	return lookUp[corev1.Service](c, namespace, name)
}

func (c *cachedCluster) ProxyGroup(name string) *tsv1.ProxyGroup {
	return lookUp[tsv1.ProxyGroup](c, "", name)
}

func (c *cachedCluster) IngressClass(name string) *networkingv1.IngressClass {
	return lookUp[networkingv1.IngressClass](c, "", name)
}

func (c *cachedCluster) EndpointSlices(namespace, service string) []discoveryv1.EndpointSlice {
	var list discoveryv1.EndpointSliceList
	key := client.ObjectKey{Namespace: namespace, Name: service}.String()
	c.err = cmp.Or(c.err, c.client.List(c.ctx, &list, client.MatchingFields{indexService: key}))
	return list.Items
}

func (c *cachedCluster) DNSSuffix(tailnet string) string {
	if net, err := c.fleets.Tailnets(c.ctx, tailnet); err == nil && net.Hosting.Zone != "" {
		return "" // There are two: the zone, and the devices' domain.
	}
	domain, err := c.fleets.Domain(c.ctx, tailnet)
	c.err = cmp.Or(c.err, err)
	return domain
}
