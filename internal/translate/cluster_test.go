package translate_test

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
)

const namespace, operatorNamespace = "apps", "tailscale"

var defaults = translate.Defaults{Tags: []string{"tag:k8s"}, OperatorTags: []string{"tag:k8s-operator"}}

// cluster is a translate.Cluster of one namespace.
type cluster struct {
	services map[string]*corev1.Service
	slices   map[string][]discoveryv1.EndpointSlice
	groups   map[string]*tsv1.ProxyGroup
	class    *networkingv1.IngressClass
	suffixes map[string]string

	// foreign are the Services of other namespaces, which all have the same grants.
	foreign       []corev1.Service
	foreignSlices []discoveryv1.EndpointSlice
	grants        []gatewayv1.ReferenceGrant
	holders       map[string]translate.Holders
	nodes         []corev1.Node
	resolved      []string
}

// newCluster has a valid IngressClass, the groups "in" and "out", the group
// "far" on another tailnet, and the ready Services "web" and "api" on port 80.
func newCluster() *cluster {
	c := &cluster{
		services: map[string]*corev1.Service{},
		slices:   map[string][]discoveryv1.EndpointSlice{},
		groups: map[string]*tsv1.ProxyGroup{
			"in":  {Spec: tsv1.ProxyGroupSpec{Type: tsv1.ProxyGroupTypeIngress}},
			"out": {Spec: tsv1.ProxyGroupSpec{Type: tsv1.ProxyGroupTypeEgress}},
			"far": {Spec: tsv1.ProxyGroupSpec{Type: tsv1.ProxyGroupTypeIngress, Tailnet: "partner"}},
			"leaving": {
				ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}},
				Spec:       tsv1.ProxyGroupSpec{Type: tsv1.ProxyGroupTypeIngress},
			},
		},
		class: &networkingv1.IngressClass{
			ObjectMeta: metav1.ObjectMeta{Name: "tailscale"},
			Spec:       networkingv1.IngressClassSpec{Controller: names.IngressController},
		},
		suffixes: map[string]string{"": "example-net.ts.net", "partner": "partner.example.org"},
	}
	for _, name := range []string{"web", "api"} {
		c.addReady(newService(name, nil))
	}
	return c
}

func newService(name string, annotations map[string]string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: annotations},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
	}
}

// add stores a Service, with a cluster IP as the API server would give it.
func (c *cluster) add(svc *corev1.Service) {
	if svc.Spec.ClusterIP == "" && svc.Spec.Type != corev1.ServiceTypeExternalName {
		svc.Spec.ClusterIP = fmt.Sprintf("10.96.0.%d", len(c.services)+1)
	}
	c.services[svc.Name] = svc
}

// addReady also gives the Service one ready endpoint.
func (c *cluster) addReady(svc *corev1.Service) *corev1.Service {
	c.add(svc)
	slice := discoveryv1.EndpointSlice{Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"10.244.0.9"}}}}
	for _, port := range svc.Spec.Ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: new(int32(8080))})
	}
	c.slices[svc.Name] = []discoveryv1.EndpointSlice{slice}
	return svc
}

func (c *cluster) Service(ns, name string) *corev1.Service {
	if i := slices.IndexFunc(c.foreign, func(svc corev1.Service) bool { return svc.Namespace == ns && svc.Name == name }); i >= 0 {
		return &c.foreign[i]
	}
	if ns != namespace {
		return nil
	}
	return c.services[name]
}

func (c *cluster) EndpointSlices(ns, service string) []discoveryv1.EndpointSlice {
	if ns != namespace {
		return c.foreignSlices
	}
	return c.slices[service]
}

func (c *cluster) ProxyGroup(name string) *tsv1.ProxyGroup { return c.groups[name] }

func (c *cluster) IngressClass(name string) *networkingv1.IngressClass {
	if c.class == nil || c.class.Name != name {
		return nil
	}
	return c.class
}

func (c *cluster) DNSSuffix(tailnet string) string { return c.suffixes[tailnet] }

func (*cluster) ClusterDomain() string { return translate.DefaultClusterDomain }

func (*cluster) IsOperatorNamespace(ns string) bool { return ns == operatorNamespace }

func (c *cluster) Holders(addr netip.Addr) translate.Holders {
	held := c.holders[addr.String()]
	held.Nodes = c.nodes
	return held
}

func (c *cluster) Granted(from string, to types.NamespacedName) bool {
	return translate.GrantsServices(c.grants, from, to)
}

func (c *cluster) Resolved(towlinev1.Source, string) []string { return c.resolved }

func (c *cluster) LookUp(string) (addrs []netip.Addr, known bool) {
	for _, text := range c.resolved {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	return addrs, true
}

func (*cluster) DomainHolder(_, _ string, _ towlinev1.Source) string { return "" }
