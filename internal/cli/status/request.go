package status

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
	gatewayapi "github.com/towline-k8s/towline/internal/translate/gateway"
)

// request is what an object asks of the operator. It comes from the operator's
// own translation, so it is known before the operator acts, and while it is down.
type request struct {
	// exposed is true if the object asks to be exposed, validly or not.
	exposed bool
	egress  bool
	issuer  bool
	// spec is nil for an invalid object, and where it cannot be worked out.
	spec *towlinev1.ExposureSpec
	// refusal says why the object is invalid, and warning what part of it is ignored.
	refusal, warning *towlinev1.Problem
}

func (s *Snapshot) request(obj client.Object, defaults translate.Defaults) request {
	var result translate.Result
	switch obj := obj.(type) {
	case nil:
		return request{} // An Exposure's object is gone or hidden, or it has none.
	case *corev1.Service:
		result = translate.Service(obj, lookups{Snapshot: s}, defaults)
	case *networkingv1.Ingress:
		result = translate.Ingress(obj, lookups{Snapshot: s}, defaults)
	case *tsv1.Connector:
		result = translate.Connector(obj, defaults)
	case *towlinev1.TailnetEgress:
		result = translate.TailnetEgress(obj, nil, defaults)
	case *tsv1.ProxyGroup:
		result = translate.ProxyGroup(obj, nil, defaults)
	case *gatewayv1.Gateway:
		if s.servesGateway(obj) {
			return request{exposed: true}
		}
		return request{warning: gatewayapi.Unserved(obj, s.gatewayClass(obj)).Problem()}
	}
	r := request{exposed: result.Form != translate.FormNone, egress: result.Form == translate.FormEgress ||
		result.Form == translate.FormGroupEgress, issuer: result.Form == translate.FormIssuer}
	if s.Operator == nil || s.Hidden[towlinev1.SourceProxyGroup] || s.Hidden[kindIngressClass] || s.Hidden[towlinev1.SourceService] {
		// Findings would be about what the user cannot see, or about other settings than the operator's.
		r.exposed = r.exposed || heldByOperator(obj)
		if r.exposed {
			return r
		}
	}
	r.spec = result.Spec
	if problem := result.Problem(); problem.Blocks() {
		r.refusal = problem
	} else {
		r.warning = problem
	}
	return r
}

func (s *Snapshot) servesGateway(gateway *gatewayv1.Gateway) bool {
	if s.Hidden[kindGatewayClass] {
		return heldByOperator(gateway)
	}
	return gatewayapi.Ours(s.gatewayClass(gateway))
}

func (s *Snapshot) gatewayClass(gateway *gatewayv1.Gateway) *gatewayv1.GatewayClass {
	class, _ := s.objects[towlinev1.Source{Kind: kindGatewayClass, Name: string(gateway.Spec.GatewayClassName)}].(*gatewayv1.GatewayClass)
	return class
}

// heldByOperator reports whether an object has a finalizer that stands for an Exposure.
func heldByOperator(obj client.Object) bool {
	if _, isGroup := obj.(*tsv1.ProxyGroup); isGroup {
		return slices.Contains(obj.GetFinalizers(), names.FinalizerAPIServer)
	}
	return slices.ContainsFunc(obj.GetFinalizers(), names.IsOurKey)
}

// metBy reports whether an Exposure has the identity that is asked for.
func (r request) metBy(e *towlinev1.Exposure) bool {
	switch want, have := r.spec, e.Spec; {
	case want == nil:
		return true
	case want.Device != nil:
		return have.Device != nil && slices.Equal(want.Device.Hostnames, have.Device.Hostnames)
	case want.Shared != nil:
		return have.Shared != nil && want.Shared.Hostname == have.Shared.Hostname && want.Fleet == have.Fleet
	default:
		return want.Fleet == have.Fleet
	}
}

// lookups answers a translation from a Snapshot. Endpoints and grants are left
// out, so whether a Service may lead into another namespace is the operator's to report.
type lookups struct {
	*Snapshot
	translate.NoBoundaries
}

func (l lookups) Service(namespace, name string) *corev1.Service {
	svc, _ := l.objects[towlinev1.Source{Kind: towlinev1.SourceService, Namespace: namespace, Name: name}].(*corev1.Service)
	return svc
}

func (l lookups) IngressClass(name string) *networkingv1.IngressClass {
	class, _ := l.objects[towlinev1.Source{Kind: kindIngressClass, Name: name}].(*networkingv1.IngressClass)
	return class
}

func (l lookups) ProxyGroup(name string) *tsv1.ProxyGroup { return l.Group(name) }

func (lookups) EndpointSlices(string, string) []discoveryv1.EndpointSlice { return nil }

func (lookups) DNSSuffix(string) string { return "" }
