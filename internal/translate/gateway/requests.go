package gateway

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
)

// resolveAuthenticators holds the authenticators of a Gateway, ListenerSet or route to the rules for a route's backends.
func (t *translator) resolveAuthenticators(guard *towlinev1.Guard, kind Kind, obj metav1.Object) []translate.Finding {
	from := RefTo(kind, obj)
	return translate.ResolveAuthenticators(guard, obj, t.cluster, translate.Reach{
		Permit: func(service types.NamespacedName) error {
			var refused faults
			if to := (Ref{KindService, service.Namespace, service.Name}); !t.permitted(from, to) {
				refused.refuseUngranted("", from, to)
				return errors.New(refused.summary())
			}
			return nil
		},
		TLS: func(svc *corev1.Service, port corev1.ServicePort) (*towlinev1.BackendTLS, error) {
			switch policy := t.policyFor(svc, port); {
			case policy == nil:
				return nil, nil
			case policy.tls == nil:
				return nil, fmt.Errorf("%s is not accepted: correct what its status names", RefTo(KindPolicy, policy.Policy))
			default:
				return policy.tls, nil
			}
		},
	})
}

// routeGuard reads a route's guard.
func (t *translator) routeGuard(route Route) (towlinev1.Guard, []translate.Finding) {
	guard, findings := translate.RouteGuard(route.Object)
	if route.Kind.speaksHTTP() {
		findings = append(findings, t.resolveAuthenticators(&guard, route.Kind, route.Object)...)
		return guard, findings
	}
	if guard.Demands() || len(guard.UserHeaders) > 0 {
		guard.Access = &towlinev1.Access{}
		(*faults)(&findings).warnf(translate.ReasonInvalidGuard, "metadata.annotations",
			translate.RefusesAll+": a %s carries no requests for a limit, an authenticator or a header: remove the annotation, or use an HTTPRoute",
			route.Kind)
	}
	guard.RequestGuard = towlinev1.RequestGuard{}
	return guard, findings
}

// fitGuard takes from a listener that does not speak HTTP what only requests can meet.
// Without its authenticator or its user headers it admits nobody.
func (l *listener) fitGuard() {
	if l.out.Protocol == towlinev1.ListenHTTP || l.out.Protocol == towlinev1.ListenHTTPS {
		return
	}
	if len(l.out.Authenticators)+len(l.out.UserHeaders) > 0 {
		l.out.Access = &towlinev1.Access{}
		l.refused.warnf(reasonUnsupported, l.field+".protocol",
			"an authenticator or a user header cannot guard %s: move the annotation to the HTTPRoutes, or the listener to another Gateway",
			l.Protocol)
	} else if l.out.Rate != nil || l.out.MaxBodySize > 0 {
		l.notes.warnf(reasonUnsupported, l.field+".protocol",
			"limits on requests do not apply to %s: move the annotation to the HTTPRoutes, or the listener to another Gateway", l.Protocol)
	}
	l.out.RequestGuard = towlinev1.RequestGuard{}
}
