package check

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
)

// boundaries is what the files say about addresses and grants.
type boundaries struct {
	slices  map[types.NamespacedName][]discoveryv1.EndpointSlice
	holders map[string]translate.Holders
	grants  map[string][]gatewayv1.ReferenceGrant
	nodes   []corev1.Node
}

func (c *Checker) readBoundaries() boundaries {
	b := boundaries{
		slices:  map[types.NamespacedName][]discoveryv1.EndpointSlice{},
		holders: map[string]translate.Holders{},
		grants:  map[string][]gatewayv1.ReferenceGrant{},
	}
	for _, o := range c.objects {
		switch obj := o.value.(type) {
		case *gatewayv1.ReferenceGrant:
			b.grants[obj.Namespace] = append(b.grants[obj.Namespace], *obj)
		case *corev1.Node:
			b.nodes = append(b.nodes, *obj)
		case *corev1.Service:
			for _, address := range append([]string{obj.Spec.ClusterIP}, obj.Spec.ClusterIPs...) {
				held := b.holders[address]
				held.Services = append(held.Services, *obj)
				b.holders[address] = held
			}
		case *discoveryv1.EndpointSlice:
			b.addSlice(obj)
		}
	}
	delete(b.holders, placeholderIP)
	return b
}

func (b boundaries) addSlice(slice *discoveryv1.EndpointSlice) {
	service := types.NamespacedName{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
	b.slices[service] = append(b.slices[service], *slice)
	for _, endpoint := range slice.Endpoints {
		for _, address := range endpoint.Addresses {
			held := b.holders[address]
			held.Slices = append(held.Slices, *slice)
			b.holders[address] = held
		}
	}
}

func (v *cluster) EndpointSlices(namespace, service string) []discoveryv1.EndpointSlice {
	return v.checker.boundaries.slices[types.NamespacedName{Namespace: namespace, Name: service}]
}

func (v *cluster) ReferenceGrants(namespace string) []gatewayv1.ReferenceGrant {
	return v.checker.boundaries.grants[namespace]
}

func (*cluster) ClusterDomain() string { return translate.DefaultClusterDomain }

// IsOperatorNamespace believes the labels on Services, as the files do not say where the operator runs.
func (*cluster) IsOperatorNamespace(string) bool { return true }

func (v *cluster) Holders(addr netip.Addr) translate.Holders {
	held := v.checker.boundaries.holders[addr.String()]
	held.Nodes = v.checker.boundaries.nodes
	return held
}

func (v *cluster) Granted(from string, to types.NamespacedName) bool {
	return translate.GrantsServices(v.ReferenceGrants(to.Namespace), from, to)
}

// Resolved gives nothing, as no name is looked up.
func (*cluster) Resolved(towlinev1.Source, string) []string { return nil }

func (*cluster) LookUp(string) ([]netip.Addr, bool) { return nil, false }
