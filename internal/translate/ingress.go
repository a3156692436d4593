package translate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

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
	r.checkTLSHosts(ing, s)
	spec.HTTP.Routes = r.routes(ing, s, c)
	r.checkLimits(spec, d.Tenants)
	r.checkMetadata(ing)
	return r.result(spec)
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

// site is the one name that an Ingress is served under.
type site struct {
	// hostname is the name's first label.
	hostname string
	// written is the host that hostname was taken from, if any.
	written string
	// suffix is the tailnet's MagicDNS suffix, if known.
	suffix string
}

// answersTo reports whether a host in the Ingress is a way to write the site's name.
func (s site) answersTo(host string) bool {
	host = canonicalName(host)
	if host == "" || host == s.written || host == s.hostname {
		return true
	}
	suffix, ok := strings.CutPrefix(host, s.hostname+".")
	return ok && (s.suffix == "" || suffix == s.suffix)
}

func (r *report) nameSite(ing *networkingv1.Ingress) site {
	if tls := ing.Spec.TLS; len(tls) > 0 && len(tls[0].Hosts) > 0 {
		host := canonicalName(tls[0].Hosts[0])
		if !isLabel(firstLabel(host)) {
			r.invalidf(tlsHostField, "%s is %q: begin it with the name to use on the tailnet, %s",
				tlsHostField, clip(tls[0].Hosts[0]), labelRule)
		}
		return site{hostname: firstLabel(host), written: host}
	}

	name := ing.Namespace + "-" + ing.Name + "-ingress"
	if i := namingRule(ing, name); i >= 0 {
		host := canonicalName(ing.Spec.Rules[i].Host)
		r.addf(Info, ReasonHostnameChosen, fmt.Sprintf("spec.rules[%d].host", i),
			"the hostname %q comes from a rule's host: put it in %s, or adding a default backend or a rule without a host will change it",
			firstLabel(host), tlsHostField)
		return site{hostname: firstLabel(host), written: host}
	}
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
	tls := ing.Spec.TLS
	if r.form == FormGroupIngress {
		if len(tls) > 1 || (len(tls) == 1 && len(tls[0].Hosts) > 1) {
			r.invalidf("spec.tls", "an Ingress on a ProxyGroup takes at most one TLS entry with one host: use one Ingress for each name")
		}
		return
	}
	for i, entry := range tls {
		for j, host := range entry.Hosts {
			if !s.answersTo(host) {
				r.warnf(ReasonHostIgnored, fmt.Sprintf("spec.tls[%d].hosts[%d]", i, j),
					"TLS host %q is not served, because an Ingress has one name and this one's is %q: give it an Ingress of its own",
					clip(host), clip(s.hostname))
			}
		}
	}
}

func (r *report) tlsSecrets(ing *networkingv1.Ingress) []string {
	var secrets []string
	for i, entry := range ing.Spec.TLS {
		switch name := entry.SecretName; {
		case name == "" || slices.Contains(secrets, name):
		case len(validation.IsDNS1123Subdomain(name)) > 0:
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
