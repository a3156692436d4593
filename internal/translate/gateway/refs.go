package gateway

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
)

// Kind is the kind of an object.
type Kind string

// The Gateway API's kinds, and the others that they refer to.
const (
	KindClass       Kind = "GatewayClass"
	KindGateway     Kind = "Gateway"
	KindListenerSet Kind = "ListenerSet"
	KindHTTPRoute   Kind = "HTTPRoute"
	KindGRPCRoute   Kind = "GRPCRoute"
	KindTLSRoute    Kind = "TLSRoute"
	KindTCPRoute    Kind = "TCPRoute"
	KindUDPRoute    Kind = "UDPRoute"
	KindGrant       Kind = "ReferenceGrant"
	KindPolicy      Kind = "BackendTLSPolicy"

	KindService    Kind = "Service"
	KindSecret     Kind = "Secret"
	KindConfigMap  Kind = "ConfigMap"
	KindNamespace  Kind = "Namespace"
	KindProxyGroup Kind = "ProxyGroup"
)

var (
	// RouteKinds lists the kinds of route.
	RouteKinds = []Kind{KindHTTPRoute, KindGRPCRoute, KindTLSRoute, KindTCPRoute, KindUDPRoute}
	// Kinds lists the Gateway API's kinds that Towline reads.
	Kinds = append([]Kind{KindClass, KindGateway, KindListenerSet, KindGrant, KindPolicy}, RouteKinds...)
)

// Ref names an object. One of KindGrant has no name, and stands for all in its namespace.
type Ref struct {
	Kind            Kind
	Namespace, Name string
}

// RefTo names an object of a kind.
func RefTo(kind Kind, obj metav1.Object) Ref { return Ref{kind, obj.GetNamespace(), obj.GetName()} }

// Key gives the object's namespace and name.
func (r Ref) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Name}
}

// String gives the object as messages name it, such as "HTTPRoute shop/web".
func (r Ref) String() string { return string(r.Kind) + " " + r.Key().String() }

// References lists the objects whose change bears on a Gateway, ListenerSet, route or policy directly.
func References(obj metav1.Object) []Ref {
	var refs []Ref
	add := func(ref Ref) {
		refs = append(refs, ref)
		if ref.Namespace != "" && ref.Namespace != obj.GetNamespace() && !ref.Kind.isParent() {
			refs = append(refs, Ref{Kind: KindGrant, Namespace: ref.Namespace})
		}
	}
	addCertificates := func(config *gatewayv1.ListenerTLSConfig) {
		for _, ref := range ptr.Deref(config, gatewayv1.ListenerTLSConfig{}).CertificateRefs {
			add(Ref{KindSecret, namespaceOr(ref.Namespace, obj.GetNamespace()), string(ref.Name)})
		}
	}
	switch obj := obj.(type) {
	case *gatewayv1.Gateway:
		add(Ref{Kind: KindClass, Name: string(obj.Spec.GatewayClassName)})
		add(Ref{Kind: KindProxyGroup, Name: obj.Annotations[names.AnnotationProxyGroup]})
		for _, l := range obj.Spec.Listeners {
			addCertificates(l.TLS)
		}
		for _, ref := range tlsReferences(obj) {
			add(ref)
		}
	case *gatewayv1.ListenerSet:
		add(Ref{Kind: KindNamespace, Name: obj.Namespace})
		if gateway, ok := SetParent(obj); ok {
			add(gateway)
		}
		for _, l := range obj.Spec.Listeners {
			addCertificates(l.TLS)
		}
	case *gatewayv1.BackendTLSPolicy:
		for _, ref := range obj.Spec.TargetRefs {
			add(Ref{Kind(ref.Kind), obj.Namespace, string(ref.Name)})
		}
		for _, ref := range obj.Spec.Validation.CACertificateRefs {
			add(Ref{Kind(ref.Kind), obj.Namespace, string(ref.Name)})
		}
	}
	for _, service := range translate.AuthenticatorServices(obj) {
		add(Ref{KindService, service.Namespace, service.Service})
	}
	if route, ok := AsRoute(obj); ok {
		add(Ref{Kind: KindNamespace, Name: route.GetNamespace()})
		for _, ref := range route.Parents {
			if parent, ok := Parent(ref, route.GetNamespace()); ok {
				add(parent)
			}
		}
		for _, ref := range route.Backends() {
			add(Ref{KindService, namespaceOr(ref.Namespace, route.GetNamespace()), string(ref.Name)})
		}
	}
	return refs
}

// Parent gives the Gateway or ListenerSet that a parent reference in a namespace names, if it names one.
func Parent(ref gatewayv1.ParentReference, namespace string) (Ref, bool) {
	parent := Ref{Kind(ptr.Deref(ref.Kind, "Gateway")), namespaceOr(ref.Namespace, namespace), string(ref.Name)}
	return parent, ptr.Deref(ref.Group, gatewayv1.GroupName) == gatewayv1.GroupName && parent.Kind.isParent()
}

func (k Kind) isParent() bool { return k == KindGateway || k == KindListenerSet }

func namespaceOr(given *gatewayv1.Namespace, fallback string) string {
	return string(ptr.Deref(given, gatewayv1.Namespace(fallback)))
}

// isCore reports whether a reference is to a kind of the core group, which it may leave out.
func isCore(group *gatewayv1.Group, kind *gatewayv1.Kind, want Kind) bool {
	return ptr.Deref(group, "") == "" && Kind(ptr.Deref(kind, gatewayv1.Kind(want))) == want
}

// permitted reports whether from may refer to an object of the core group.
func (t *translator) permitted(from, to Ref) bool {
	referrer := gatewayv1.ReferenceGrantFrom{
		Group: gatewayv1.GroupName, Kind: gatewayv1.Kind(from.Kind), Namespace: gatewayv1.Namespace(from.Namespace),
	}
	return from.Namespace == to.Namespace || translate.Grants(t.cluster.ReferenceGrants(to.Namespace), referrer, string(to.Kind), to.Name)
}

// refuseUngranted says no more about to than its name, as it is another namespace's.
func (f *faults) refuseUngranted(field string, from, to Ref) {
	f.warnf(string(gatewayv1.RouteReasonRefNotPermitted), field,
		"%s is not granted: add a ReferenceGrant in namespace %s from %s in namespace %s", to, to.Namespace, from.Kind, from.Namespace)
}
