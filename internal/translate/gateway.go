package translate

import (
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

// The forms of the Gateway API's kinds, which package gateway translates.
const (
	FormGateway      Form = "Gateway"
	FormGroupGateway Form = "GroupGateway"
	// FormRoute is a route, which is served as part of its Gateways.
	FormRoute Form = "Route"
)

// ReasonInvalidGateway is the Gateway API's reason for a Gateway that cannot be served.
const ReasonInvalidGateway = "Invalid"

func isGatewayForm(f Form) bool { return f == FormGateway || f == FormGroupGateway }

// Gateway gives listeners the identity that a Gateway's metadata asks for.
// earlier are the findings about the rest of that Gateway.
func Gateway(gw metav1.Object, listeners []towlinev1.Listener, earlier []Finding, c Cluster, d Defaults) Result {
	r := &report{form: FormGateway, findings: earlier}
	spec := newSpec(towlinev1.SourceGateway, gw)
	spec.HTTP = &towlinev1.HTTP{Site: newSite(listeners)}
	if groupName(gw) != "" {
		r.form = FormGroupGateway
		r.useGroup(spec, gw, c, tsv1.ProxyGroupTypeIngress)
	}
	r.identify(spec, gw, names.ParentGateway, r.gatewayHostname(gw), d)
	r.checkLimits(spec, d.Tenants)
	r.checkMetadata(gw)
	return r.result(spec)
}

// gatewayHostname ends a default that is too long in a hash, which keeps it
// unique and the same in every cluster.
func (r *report) gatewayHostname(gw metav1.Object) string {
	if given, ok := gw.GetAnnotations()[names.AnnotationHostname]; ok {
		return r.annotatedHostname(given)
	}
	return names.Shorten(gw.GetNamespace() + "-" + strings.ReplaceAll(gw.GetName(), ".", "-") + "-gateway")
}

// RedirectsHTTP reports whether a Gateway asks for port 80 to lead to HTTPS.
func RedirectsHTTP(gw metav1.Object) bool { return isOn(gw, names.AnnotationHTTPRedirect) }

// RouteGuard is ParseGuard for a route, with the findings about its other annotations too.
func RouteGuard(route metav1.Object) (towlinev1.Guard, []Finding) {
	guard, findings := ParseGuard(route)
	r := &report{form: FormRoute, findings: findings}
	if guard.FunnelRate != nil {
		guard.FunnelRate = nil
		r.closeFor(&guard, names.AnnotationFunnelRateLimit,
			errors.New("it holds for a whole site: move it to the Gateway, or use "+names.AnnotationRateLimit))
	}
	r.checkMetadata(route)
	return guard, r.findings
}

// ServiceBackend gives the addresses behind one port of a Service. It fails
// for one that leads into another namespace without a grant.
func ServiceBackend(svc *corev1.Service, port corev1.ServicePort, c Cluster) (towlinev1.Backend, error) {
	dest := newDestination(svc, c)
	if err := newFence(c).checkEndpoints(dest); err != nil {
		return towlinev1.Backend{}, err
	}
	found := dest.backend(port)
	found.Namespace = svc.Namespace
	return found, nil
}
