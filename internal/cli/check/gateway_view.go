package check

import (
	"crypto/x509"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/translate/gateway"
)

// gatewayView is cluster for a Gateway. Secrets and ConfigMaps are never read, and taken to be sound.
type gatewayView struct {
	*cluster
	gateway *gatewayv1.Gateway
	routes  []gateway.Route
}

func (*gatewayView) Serves(gateway.Kind) bool { return true }

func (*gatewayView) Certificate(types.NamespacedName) (*x509.Certificate, error) { return nil, nil }

func (*gatewayView) Authorities(gateway.Ref) (string, error) { return "", nil }

func (*gatewayView) HoldsCopy(types.NamespacedName) bool { return false }

func (v *gatewayView) GatewayClass(name string) *gatewayv1.GatewayClass {
	class := find[gatewayv1.GatewayClass](v.checker, towlinev1.SourceKind(gateway.KindClass), "", name)
	if class == nil && name == v.checker.options.GatewayClass {
		class = &gatewayv1.GatewayClass{Spec: gatewayv1.GatewayClassSpec{ControllerName: names.GatewayController}}
	}
	return class
}

func refersTo(obj metav1.Object, kind gateway.Kind, key types.NamespacedName) bool {
	return slices.Contains(gateway.References(obj), gateway.Ref{Kind: kind, Namespace: key.Namespace, Name: key.Name})
}

func (v *gatewayView) Routes(parent gateway.Ref) (routes []gateway.Route) {
	for _, o := range v.checker.objects {
		if route, ok := gateway.AsRoute(o.value); ok && refersTo(o.value, parent.Kind, parent.Key()) {
			routes = append(routes, route)
		}
	}
	v.routes = append(v.routes, routes...)
	return routes
}

func (v *gatewayView) ListenerSets(key types.NamespacedName) (sets []*gatewayv1.ListenerSet) {
	for _, o := range v.checker.objects {
		if set, ok := o.value.(*gatewayv1.ListenerSet); ok && refersTo(set, gateway.KindGateway, key) {
			sets = append(sets, set)
		}
	}
	return sets
}

func (v *gatewayView) Policies(service types.NamespacedName) (policies []*gatewayv1.BackendTLSPolicy) {
	for _, o := range v.checker.objects {
		if policy, ok := o.value.(*gatewayv1.BackendTLSPolicy); ok && refersTo(policy, gateway.KindService, service) {
			policies = append(policies, policy)
		}
	}
	return policies
}

// Selects takes a namespace to have the labels that a listener asks for. Only its name is known.
func (v *gatewayView) Selects(selector labels.Selector, namespace string) bool {
	v.assume("spec.listeners", "namespaces are not read, so %q is taken to have the labels that the listeners select", namespace)
	terms, selectable := selector.Requirements()
	return selectable && !slices.ContainsFunc(terms, func(term labels.Requirement) bool {
		return term.Key() == corev1.LabelMetadataName && !term.Matches(labels.Set{corev1.LabelMetadataName: namespace})
	})
}

// Service gives an absent backend the ports that the routes ask of it.
func (v *gatewayView) Service(namespace, name string) *corev1.Service {
	if svc := find[corev1.Service](v.checker, towlinev1.SourceService, namespace, name); svc != nil {
		return svc
	}
	v.assume("spec", "Service %.300q is not among the files, so its ports are not checked: namespace %.300q must have it", name, namespace)
	svc := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: corev1.ServiceSpec{ClusterIP: placeholderIP}}
	for _, o := range v.checker.byID {
		svc.Spec.Ports = append(svc.Spec.Ports, authenticatorPorts(o.value, namespace, name)...)
	}
	for _, route := range v.routes {
		for _, ref := range route.Backends() {
			if string(ref.Name) == name && ref.Port != nil {
				svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Port: *ref.Port},
					corev1.ServicePort{Port: *ref.Port, Protocol: corev1.ProtocolUDP})
			}
		}
	}
	// Any of them may be the one that a policy names.
	for _, policy := range v.Policies(types.NamespacedName{Namespace: namespace, Name: name}) {
		for _, target := range policy.Spec.TargetRefs {
			svc.Spec.Ports = append(svc.Spec.Ports, corev1.ServicePort{Name: string(deref(target.SectionName))})
		}
	}
	return svc
}

func (v *gatewayView) assume(field, format string, args ...any) {
	v.checker.addOnce(v.subject, true,
		[]translate.Finding{{Level: translate.Info, Reason: reasonAssumed, Field: field, Message: fmt.Sprintf(format, args...)}})
}
