package translate

import (
	"cmp"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

const (
	defaultIngressClass   = "tailscale"
	legacyClassAnnotation = "kubernetes.io/ingress.class"
	tlsHostField          = "spec.tls[0].hosts[0]"
)

// Ingress translates an Ingress of the operator's class.
func Ingress(ing *networkingv1.Ingress, c Cluster, d Defaults) Result {
	r := &report{}
	class := cmp.Or(d.IngressClass, defaultIngressClass)
	if deref(ing.Spec.IngressClassName) != class {
		if ing.Spec.IngressClassName == nil && ing.Annotations[legacyClassAnnotation] == class {
			r.warnf(ReasonIgnoredAnnotation, annotationField(legacyClassAnnotation),
				"annotation %s is not read: set spec.ingressClassName to %q", legacyClassAnnotation, class)
		}
		given := deref(ing.Spec.IngressClassName)
		if Misspells(given, class) && len(ing.Status.LoadBalancer.Ingress) == 0 && c.IngressClass(given) == nil {
			r.findings = MisspeltClass("spec.ingressClassName", given, class)
		}
		return r.result(nil)
	}

	spec := newSpec(towlinev1.SourceIngress, ing)
	r.form = FormIngress
	if groupName(ing) != "" {
		r.form = FormGroupIngress
		r.useGroup(spec, ing, c, tsv1.ProxyGroupTypeIngress)
	}
	r.checkClass(class, c.IngressClass(class))
	s := r.nameSite(ing)
	if r.form == FormIngress || spec.Fleet != "" { // Without its group, the tailnet is unknown.
		s.suffix = names.CanonicalDNS(c.DNSSuffix(spec.Tailnet))
	}

	spec.HTTP = &towlinev1.HTTP{TLSSecrets: r.tlsSecrets(ing)}
	s.plain = r.plainMode(ing)
	r.identify(spec, ing, names.ParentIngress, s.hostname, d)
	s.domains = r.claimDomains(ing, spec, s.suffix, c)
	r.checkTLSHosts(ing, s)

	paths := r.declaredPaths(ing, s)
	routes, askedRoutes := r.routes(ing.Namespace, paths, c, d.Tenants)
	access := r.ingressAccess(ing, s, paths)
	r.findings = append(r.findings, ResolveAuthenticators(&access.Guard, ing, c, ingressReach(ing, c))...)
	asked := spec.DeepCopy()
	spec.HTTP.Site, asked.HTTP.Site = s.build(ing, routes, access), s.build(ing, askedRoutes, access)

	r.checkLimits(spec, d.Tenants)
	r.checkMetadata(ing)
	r.warnOfForeign(ing)
	result := r.result(spec)
	result.Asked = asked
	return result
}

// build gives the Site that serves an Ingress's routes.
func (s site) build(ing *networkingv1.Ingress, routes map[string][]towlinev1.Route, access ingressAccess) *towlinev1.Site {
	for _, closed := range closedHosts(ing, s) {
		if _, apart := routes[closed.Host]; !apart {
			routes[""] = append(routes[""], closed)
		}
	}
	listeners := s.listeners(ing.Namespace, routes, access)
	if isOn(ing, names.AnnotationUseServiceHost) {
		useServiceHosts(listeners, ing.Namespace)
	}
	return newSite(listeners)
}

// useServiceHosts has each backend asked by its Service's name, in a form that needs no cluster domain.
func useServiceHosts(listeners []towlinev1.Listener, namespace string) {
	for _, l := range listeners {
		for _, rule := range l.Rules {
			for i, target := range rule.Targets {
				if service := target.Backend.Service; service != "" {
					rule.Targets[i].Filters.Rewrite = &towlinev1.Rewrite{Host: service + "." + namespace + ".svc"}
				}
			}
		}
	}
}

// IngressBackends names, in order and once each, the Services that an Ingress
// refers to.
func IngressBackends(ing *networkingv1.Ingress) []string {
	var services []string
	add := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil && backend.Service.Name != "" {
			services = append(services, backend.Service.Name)
		}
	}
	add(ing.Spec.DefaultBackend)
	for _, rule := range ing.Spec.Rules {
		for _, path := range pathsOf(rule) {
			add(&path.Backend)
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
}

func pathsOf(rule networkingv1.IngressRule) []networkingv1.HTTPIngressPath {
	return deref(rule.HTTP).Paths
}

// checkClass stops an Ingress on a ProxyGroup, and only warns a standalone one.
func (r *report) checkClass(name string, class *networkingv1.IngressClass) {
	var fault string
	switch {
	case class == nil:
		fault = "does not exist: create it with spec.controller " + names.IngressController
	case class.Spec.Controller != names.IngressController:
		fault = fmt.Sprintf("has controller %q: create it again with %s", class.Spec.Controller, names.IngressController)
	case class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true":
		fault = "cannot be the default class: remove its annotation " + networkingv1.AnnotationIsDefaultIngressClass
	default:
		return
	}
	if r.form == FormGroupIngress {
		r.invalidf("spec.ingressClassName", "IngressClass %q %s", name, fault)
	} else {
		r.warnf(ReasonInvalidIngressClass, "spec.ingressClassName", "IngressClass %q %s", name, fault)
	}
}

func (r *report) checkTLSHosts(ing *networkingv1.Ingress, s site) {
	const fix = "give it an Ingress of its own, or write it as a full name with its certificate in secretName"
	for i, entry := range ing.Spec.TLS {
		for j, host := range entry.Hosts {
			switch {
			case i+j == 0, indexOfHost(s.domains, names.CanonicalDNS(host)) >= 0:
			case r.form == FormGroupIngress:
				r.invalidf("spec.tls", "an Ingress on a ProxyGroup has one tailnet name, so it cannot serve TLS host %q: %s", clip(host), fix)
			case !s.answersTo(host):
				r.warnf(ReasonHostIgnored, fmt.Sprintf("spec.tls[%d].hosts[%d]", i, j),
					"TLS host %q is not served, because an Ingress has one tailnet name and this one's is %q: %s", clip(host), clip(s.hostname), fix)
			}
		}
		if r.form == FormGroupIngress && i > 0 && len(entry.Hosts) == 0 {
			r.invalidf("spec.tls",
				"TLS entry %d of an Ingress on a ProxyGroup has no host: list the hosts that its certificate is for, or remove it", i)
		}
	}
}

func (r *report) tlsSecrets(ing *networkingv1.Ingress) []string {
	var secrets []string
	for i, entry := range ing.Spec.TLS {
		switch name := entry.SecretName; {
		case name == "" || slices.Contains(secrets, name):
		case !isDNSName(name):
			r.warnf(ReasonInvalidIngress, fmt.Sprintf("spec.tls[%d].secretName", i),
				"%q is not the name of a Secret and is ignored: name a TLS Secret in the Ingress's namespace, or remove secretName", clip(name))
		default:
			secrets = append(secrets, name)
		}
	}
	return secrets
}

func (r *report) plainMode(ing *networkingv1.Ingress) (mode towlinev1.PlainMode) {
	if isOn(ing, names.AnnotationHTTPRedirect) {
		mode = towlinev1.PlainRedirect
	}
	if r.form != FormGroupIngress || !isOn(ing, names.AnnotationHTTPEndpoint) {
		return mode
	}
	if mode == towlinev1.PlainRedirect {
		r.warnf(ReasonIgnoredAnnotation, annotationField(names.AnnotationHTTPRedirect),
			"annotation %s has no effect while %s serves the routes on port 80: remove one",
			names.AnnotationHTTPRedirect, names.AnnotationHTTPEndpoint)
	}
	return towlinev1.PlainServe
}
