package translate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/names"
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
	s.suffix = canonicalName(c.DNSSuffix(spec.Tailnet))

	spec.HTTP = &towlinev1.HTTP{TLSSecrets: r.tlsSecrets(ing), Plain: r.plainMode(ing)}
	if r.form == FormGroupIngress {
		spec.Shared = &towlinev1.Shared{Hostname: s.hostname, Tags: r.tags(ing, d), Address: r.pinnedAddress(ing)}
	} else {
		r.useDevice(spec, ing, names.ParentIngress, s.hostname, d)
		spec.HTTP.Funnel = isOn(ing, names.AnnotationFunnel)
		spec.HTTP.OnPodIP = isOn(ing, names.AnnotationClusterTraffic)
	}
	s.domains = r.claimDomains(ing, spec, s.suffix, c)
	r.checkTLSHosts(ing, s)
	r.route(spec, ing, s, c)
	r.checkLimits(spec, d.Tenants)
	r.checkMetadata(ing)
	if r.accessDigest != "" && r.result(spec).Err() != nil {
		r.warnf(ReasonInvalidAccess, "metadata.annotations",
			"while the Ingress is invalid, a change of its access rules refuses every caller: correct the Ingress")
	}
	return r.result(spec)
}

// route gives spec its routes, and listeners if routes cannot say all.
func (r *report) route(spec *towlinev1.ExposureSpec, ing *networkingv1.Ingress, s site, c Cluster) {
	paths := r.declaredPaths(ing, s)
	routes, access := r.routes(ing.Namespace, paths, c), r.ingressAccess(ing, s, paths)
	r.accessDigest = access.digest(ing)
	shared, closed := routes[""], closedHosts(ing, s)
	for _, route := range closed {
		if _, apart := routes[route.Host]; !apart {
			routes[""] = append(slices.Clip(routes[""]), route)
		}
	}
	if r.accessDigest != "" || len(access.PassCapabilities) > 0 || len(s.apart()) > 0 {
		spec.HTTP.Routing = &towlinev1.Routing{Listeners: s.listeners(spec, routes, access), AccessDigest: r.accessDigest}
	}
	// An older proxy serves these alone, and knows nothing of access.
	if r.accessDigest == "" {
		spec.HTTP.Routes = slices.Concat(shared, closed)
		slices.SortFunc(spec.HTTP.Routes, compareRoutes)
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

// site is an Ingress's name on the tailnet, and its further hosts.
type site struct {
	// hostname is the name's first label.
	hostname string
	// written is the host that hostname was taken from, if any.
	written string
	// suffix is the tailnet's MagicDNS suffix, if known.
	suffix  string
	domains []domain
}

// answersTo reports whether a host in the Ingress is a way to write the site's name.
func (s site) answersTo(host string) bool {
	host = canonicalName(host)
	if host == "" || host == s.written || host == s.hostname {
		return true
	}
	// Beside app.example.com, app.example.org is a host of its own.
	if strings.Contains(s.written, ".") && indexOfHost(s.domains, host) >= 0 {
		return false
	}
	suffix, ok := strings.CutPrefix(host, s.hostname+".")
	return ok && (s.suffix == "" || suffix == s.suffix)
}

func (r *report) nameSite(ing *networkingv1.Ingress) site {
	name := ing.Namespace + "-" + ing.Name + "-ingress"
	if tls := ing.Spec.TLS; len(tls) > 0 && len(tls[0].Hosts) > 0 {
		host := canonicalName(tls[0].Hosts[0])
		switch wildcard := firstLabel(host) == "*"; {
		case wildcard && slices.Contains(IngressDomains(ing), host):
			return r.defaultSite(name)
		case wildcard:
			r.invalidf(tlsHostField, "%s is %q: a wildcard needs a domain of your own, and its certificate in secretName", tlsHostField, clip(host))
		case !isLabel(firstLabel(host)):
			r.invalidf(tlsHostField, "%s is %q: begin it with the name to use on the tailnet, %s",
				tlsHostField, clip(tls[0].Hosts[0]), labelRule)
		}
		return site{hostname: firstLabel(host), written: host}
	}
	if i := namingRule(ing, name); i >= 0 {
		host := canonicalName(ing.Spec.Rules[i].Host)
		r.addf(Info, ReasonHostnameChosen, fmt.Sprintf("spec.rules[%d].host", i),
			"the hostname %q comes from a rule's host: put it in %s, or adding a default backend or a rule without a host will change it",
			firstLabel(host), tlsHostField)
		return site{hostname: firstLabel(host), written: host}
	}
	return r.defaultSite(name)
}

func (r *report) defaultSite(name string) site {
	if r.form == FormIngress {
		return site{hostname: r.fitHostname(name, tlsHostField)}
	}
	// Clusters find a shared name by its spelling, so it is never altered.
	if !isLabel(name) {
		r.invalidf("metadata.name", "the default hostname %q is not %s: choose one in %s", clip(name), labelRule, tlsHostField)
	}
	return site{hostname: name}
}

// namingRule finds the rule whose host names an Ingress without a TLS host, or
// -1. A rule does so only if nothing would be served under the default name,
// so no working Ingress is renamed. Backends play no part: the name must not
// change as Services come and go.
func namingRule(ing *networkingv1.Ingress, defaultName string) int {
	servesDefault := func(rule networkingv1.IngressRule) bool {
		return len(pathsOf(rule)) > 0 && site{hostname: defaultName}.answersTo(rule.Host)
	}
	if ing.Spec.DefaultBackend != nil || slices.ContainsFunc(ing.Spec.Rules, servesDefault) {
		return -1
	}
	return slices.IndexFunc(ing.Spec.Rules, func(rule networkingv1.IngressRule) bool {
		return len(pathsOf(rule)) > 0 && isLabel(firstLabel(canonicalName(rule.Host)))
	})
}

func (r *report) checkTLSHosts(ing *networkingv1.Ingress, s site) {
	const fix = "give it an Ingress of its own, or write it as a full name with its certificate in secretName"
	for i, entry := range ing.Spec.TLS {
		for j, host := range entry.Hosts {
			switch {
			case i+j == 0, indexOfHost(s.domains, canonicalName(host)) >= 0:
			case r.form == FormGroupIngress:
				r.invalidf("spec.tls", "an Ingress on a ProxyGroup has one tailnet name, so it cannot serve TLS host %q: %s", clip(host), fix)
			case !s.answersTo(host):
				r.warnf(ReasonHostIgnored, fmt.Sprintf("spec.tls[%d].hosts[%d]", i, j),
					"TLS host %q is not served, because an Ingress has one tailnet name and this one's is %q: %s", clip(host), clip(s.hostname), fix)
			}
		}
		if r.form == FormGroupIngress && i > 0 && len(entry.Hosts) == 0 {
			r.invalidf("spec.tls", "TLS entry %d of an Ingress on a ProxyGroup has no host: list the hosts that its certificate is for, or remove it", i)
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

func (r *report) plainMode(ing *networkingv1.Ingress) towlinev1.PlainMode {
	serve := r.form == FormGroupIngress && isOn(ing, names.AnnotationHTTPEndpoint)
	redirect := isOn(ing, names.AnnotationHTTPRedirect)
	if serve && redirect {
		r.warnf(ReasonIgnoredAnnotation, annotationField(names.AnnotationHTTPRedirect),
			"annotation %s has no effect while %s serves the routes on port 80: remove one",
			names.AnnotationHTTPRedirect, names.AnnotationHTTPEndpoint)
	}
	switch {
	case serve:
		return towlinev1.PlainServe
	case redirect:
		return towlinev1.PlainRedirect
	default:
		return ""
	}
}
