package gateway_test

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/translate/gateway"
)

const namespace = "apps"

var defaults = translate.Defaults{Tags: []string{"tag:k8s"}, Tenants: translate.Tenants{
	namespace: {AllowedTags: []string{"tag:k8s"}}, "blog": {AllowedTags: []string{"tag:blog"}},
}}

// cluster has, besides its objects, these in every namespace:
//   - the Services web and api, with the ports that standardPorts lists;
//   - the TLS Secret tls for *.example.com, and the broken one stale, of which there is a copy;
//   - the ConfigMap ca.
//
// Its classes are tailscale and envoy, its ProxyGroup is in, and it lacks no kind.
// Each namespace has the label team with its own name.
type cluster struct {
	translate.NoBoundaries
	// objects are as old as their places, and the first is the Gateway.
	objects []metav1.Object
}

var standardPorts = []corev1.ServicePort{
	{Name: "http", Port: 80}, {Name: "https", Port: 443}, {Name: "dns", Port: 53, Protocol: corev1.ProtocolUDP},
	{Name: "h2c", Port: 81, AppProtocol: new("kubernetes.io/h2c")}, {Name: "mysql", Port: 3306, AppProtocol: new("mysql")},
}

// load reads YAML documents, of which only the kind is needed.
func load(t *testing.T, text string) *cluster {
	t.Helper()
	c := &cluster{}
	for i, doc := range strings.Split(text, "\n---\n") {
		var kind metav1.TypeMeta
		if err := yaml.Unmarshal([]byte(doc), &kind); err != nil {
			t.Fatal(err)
		}
		var obj metav1.Object = &corev1.Service{}
		if definition, ok := gateway.Definitions[gateway.Kind(kind.Kind)]; ok {
			obj = definition.Object.DeepCopyObject().(metav1.Object)
		}
		if err := yaml.UnmarshalStrict([]byte(doc), obj); err != nil {
			t.Fatalf("document %d: %v", i, err)
		}
		if obj.GetNamespace() == "" {
			obj.SetNamespace(namespace)
		}
		obj.SetCreationTimestamp(metav1.NewTime(time.Unix(int64(i), 0)))
		c.objects = append(c.objects, obj)
	}
	return c
}

func (c *cluster) translate() *gateway.Translation {
	return gateway.Translate(all[*gatewayv1.Gateway](c, nil)[0], c, defaults)
}

// all lists the objects of a type, or with a reference those that make it. So
// the golden files also show that References misses nothing that an index needs.
func all[T metav1.Object](c *cluster, referringTo *gateway.Ref) (found []T) {
	for _, obj := range c.objects {
		if typed, ok := obj.(T); ok && (referringTo == nil || slices.Contains(gateway.References(obj), *referringTo)) {
			found = append(found, typed)
		}
	}
	return found
}

func (*cluster) Serves(gateway.Kind) bool { return true }

func (*cluster) GatewayClass(name string) *gatewayv1.GatewayClass {
	controller, ok := map[string]gatewayv1.GatewayController{"tailscale": names.GatewayController, "envoy": "example.com/envoy"}[name]
	if !ok {
		return nil
	}
	return &gatewayv1.GatewayClass{Spec: gatewayv1.GatewayClassSpec{ControllerName: controller}}
}

func (c *cluster) Routes(parent gateway.Ref) (routes []gateway.Route) {
	for _, obj := range all[metav1.Object](c, &parent) {
		if route, ok := gateway.AsRoute(obj); ok {
			routes = append(routes, route)
		}
	}
	return routes
}

func (c *cluster) ListenerSets(key types.NamespacedName) []*gatewayv1.ListenerSet {
	return all[*gatewayv1.ListenerSet](c, &gateway.Ref{Kind: gateway.KindGateway, Namespace: key.Namespace, Name: key.Name})
}

func (c *cluster) ReferenceGrants(namespace string) (grants []gatewayv1.ReferenceGrant) {
	for _, grant := range all[*gatewayv1.ReferenceGrant](c, nil) {
		if grant.Namespace == namespace {
			grants = append(grants, *grant)
		}
	}
	return grants
}

func (c *cluster) Policies(key types.NamespacedName) []*gatewayv1.BackendTLSPolicy {
	return all[*gatewayv1.BackendTLSPolicy](c, &gateway.Ref{Kind: gateway.KindService, Namespace: key.Namespace, Name: key.Name})
}

func (*cluster) Selects(selector labels.Selector, namespace string) bool {
	return selector.Matches(labels.Set{"team": namespace})
}

func (*cluster) Certificate(secret types.NamespacedName) (*x509.Certificate, error) {
	if secret.Name != "tls" {
		return nil, errors.New("is unusable")
	}
	return &x509.Certificate{DNSNames: []string{"*.example.com"}}, nil
}

func (*cluster) HoldsCopy(secret types.NamespacedName) bool { return secret.Name == "stale" }

func (*cluster) Authorities(holder gateway.Ref) (string, error) {
	if holder.Name != "ca" {
		return "", errors.New("is unusable")
	}
	return fmt.Sprintf("<%s>", holder), nil
}

func (c *cluster) Service(namespace, name string) *corev1.Service {
	for _, svc := range all[*corev1.Service](c, nil) {
		if svc.Namespace == namespace && svc.Name == name {
			return svc
		}
	}
	ip, ok := map[string]string{"web": "10.96.0.1", "api": "10.96.0.2"}[name]
	if !ok {
		return nil
	}
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.ServiceSpec{ClusterIP: ip, Ports: standardPorts}}
}

func (*cluster) EndpointSlices(string, string) []discoveryv1.EndpointSlice {
	slice := discoveryv1.EndpointSlice{Endpoints: []discoveryv1.Endpoint{{Addresses: []string{"10.244.0.9"}}}}
	for _, port := range standardPorts {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: new(int32(8080))})
	}
	return []discoveryv1.EndpointSlice{slice}
}

func (*cluster) ProxyGroup(name string) *tsv1.ProxyGroup {
	if name != "in" {
		return nil
	}
	return &tsv1.ProxyGroup{Spec: tsv1.ProxyGroupSpec{Type: tsv1.ProxyGroupTypeIngress}}
}

func (*cluster) IngressClass(string) *networkingv1.IngressClass { return nil }

func (*cluster) DNSSuffix(string) string { return "example.ts.net" }
