package translate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// match is the set of request paths that a route takes.
type match struct {
	path  string
	exact bool
}

// within reports whether other is a prefix that takes every request that m does.
func (m match) within(other match) bool {
	path, prefix := asPrefix(m.path), asPrefix(other.path)
	return !other.exact && (prefix == "/" || path == prefix || strings.HasPrefix(path, prefix+"/"))
}

// declared is one path of an Ingress and where it should lead.
type declared struct {
	match
	backend networkingv1.IngressBackend
	// field is the path of the backend in the Ingress.
	field string
}

// routes gives the routes for each host's paths.
//
// A path whose backend is unusable is left out, and so answers 404, unless a
// wider route would then take its requests. It stays in that case, with no
// addresses, and answers 503: if /admin leads to a login proxy that is
// missing, it must not reach the application behind / instead. asked has them all.
func (r *report) routes(namespace string, paths map[string][]declared, c Cluster, t Tenants) (all, asked map[string][]towlinev1.Route) {
	all, asked = map[string][]towlinev1.Route{}, map[string][]towlinev1.Route{}
	var served bool
	var cause error
	for _, host := range slices.Sorted(maps.Keys(paths)) {
		var routes []towlinev1.Route
		var working []match
		var broken []declared
		for _, d := range paths[host] {
			backend, err := resolveIngressBackend(namespace, d.backend, c, t)
			if err != nil {
				r.warnOncef(ReasonInvalidBackend, d.field, "path %q is not served: %v", clip(d.path), err)
				broken, cause = append(broken, d), cmp.Or(cause, err)
				continue
			}
			working, served = append(working, d.match), true
			routes = append(routes, towlinev1.Route{Path: d.path, Exact: d.exact, Backend: backend})
		}
		asked[host] = slices.Clone(routes)
		for _, d := range broken {
			down := towlinev1.Route{Path: d.path, Exact: d.exact, Backend: towlinev1.Backend{Service: deref(d.backend.Service).Name, Down: true}}
			asked[host] = append(asked[host], down)
			if slices.ContainsFunc(working, d.within) {
				routes = append(routes, down)
			}
		}
		all[host] = routes
	}
	if !served {
		r.addf(Error, ReasonNoValidBackends, "spec", "the Ingress has no backend to serve: %v", cmp.Or(cause, errNoPaths))
	}
	return all, asked
}

var errNoPaths = errors.New("set spec.defaultBackend, or add a rule with an http path and no host")

// warnOncef is warnf for a path without a host, which every host has.
func (r *report) warnOncef(reason, field, format string, args ...any) {
	if !slices.ContainsFunc(r.findings, func(f Finding) bool { return f.Reason == reason && f.Field == field }) {
		r.warnf(reason, field, format, args...)
	}
}

// rulesOf gives a rule for each route, in order of precedence, and otherwise by host and path from the last.
func rulesOf(routes []towlinev1.Route) []towlinev1.Rule {
	byName := func(a, b towlinev1.Route) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Path, b.Path))
	}
	return towlinev1.RulesOf(slices.SortedFunc(slices.Values(routes), byName))
}

// closedHosts gives a route without a backend to each further TLS host that
// has rules of its own. Unless it has a listener, those are skipped. The user's DNS and
// certificate may still bring the host's requests here, and they must not reach
// the first host's backends.
func closedHosts(ing *networkingv1.Ingress, s site) []towlinev1.Route {
	secured := map[string]bool{}
	for _, entry := range ing.Spec.TLS {
		for _, host := range entry.Hosts {
			secured[names.CanonicalDNS(host)] = true
		}
	}
	var routes []towlinev1.Route
	for _, rule := range ing.Spec.Rules {
		if host := names.CanonicalDNS(rule.Host); secured[host] && !s.answersTo(host) && isLabel(tailnet.FirstLabel(host)) {
			delete(secured, host)
			routes = append(routes, towlinev1.Route{Host: host, Path: "/"})
		}
	}
	return routes
}

// declaredPaths lists the paths of the site's name under "", and those of each
// domain that is apart under its host. The default backend and rules without a
// host count for all, and a domain's own rules win over them.
func (r *report) declaredPaths(ing *networkingv1.Ingress, s site) map[string][]declared {
	var common []declared
	if backend := ing.Spec.DefaultBackend; backend != nil {
		common = append(common, declared{match: match{path: "/"}, backend: *backend, field: defaultBackendField})
	}
	all := map[string][]declared{"": slices.Clone(common)}
	for _, d := range s.apart() {
		all[d.host] = nil
	}
	for i, rule := range ing.Spec.Rules {
		field, host := fmt.Sprintf("spec.rules[%d]", i), names.CanonicalDNS(rule.Host)
		if _, apart := all[host]; !apart && !s.answersTo(host) {
			r.warnf(ReasonInvalidBackend, field+".host",
				"the rule for host %q is skipped, because the Ingress is served as %q: remove the host, put it in %s, "+
					"list it in spec.tls with a secretName, or give it an Ingress of its own",
				clip(rule.Host), clip(s.hostname), tlsHostField)
			continue
		}
		paths := r.rulePaths(rule, field, ing.Spec.DefaultBackend != nil)
		if host == "" {
			common = append(common, paths...)
		}
		if s.answersTo(host) {
			host = ""
		}
		all[host] = append(all[host], paths...)
	}
	for _, host := range slices.Sorted(maps.Keys(all)) {
		if all[host] = r.lastOfEach(all[host]); host != "" {
			all[host] = new(report).lastOfEach(slices.Concat(common, all[host]))
		}
	}
	return all
}

func (r *report) rulePaths(rule networkingv1.IngressRule, field string, hasDefault bool) (paths []declared) {
	// Beside a default backend, a bare host is the usual way to name it.
	if len(pathsOf(rule)) == 0 && !hasDefault {
		r.warnf(ReasonInvalidBackend, field+".http", "the rule for host %q has no backend: add http.paths to it", clip(rule.Host))
	}
	for j, path := range pathsOf(rule) {
		field := fmt.Sprintf("%s.http.paths[%d]", field, j)
		if m, ok := r.matchOf(path, field+".path"); ok {
			paths = append(paths, declared{match: m, backend: path.Backend, field: field + ".backend"})
		}
	}
	return paths
}

const defaultBackendField = "spec.defaultBackend"

// patternSyntax finds the marks of a glob or a regular expression. Parentheses, plus and
// dollar signs also occur in real paths, such as /c++ and OData's /Items(1)/$count.
var patternSyntax = regexp.MustCompile(`[*|^?\\\[{]|[.)]\+|\(\.|\$$|\$\)`)

func (r *report) matchOf(path networkingv1.HTTPIngressPath, field string) (match, bool) {
	m := match{path: path.Path, exact: deref(path.PathType) == networkingv1.PathTypeExact}
	switch {
	case m.path == "":
		r.addf(Info, ReasonPathUndefined, field, `a rule has no path, so it serves "/": set path to say so`)
	case !strings.HasPrefix(m.path, "/"):
		r.warnf(ReasonInvalidBackend, field, "path %q is skipped: begin it with a slash", clip(m.path))
		return m, false
	case patternSyntax.MatchString(m.path):
		r.warnf(ReasonPathLiteral, field,
			"path %q is matched literally, not as a pattern: write a plain prefix, which also matches everything below it", clip(m.path))
	}
	// A final slash makes no difference to a prefix.
	if !m.exact {
		m.path = strings.TrimRight(m.path, "/")
	}
	m.path = cmp.Or(m.path, "/")
	return m, true
}

// lastOfEach keeps, of the paths that match the same requests, the last.
func (r *report) lastOfEach(all []declared) []declared {
	var kept []declared
	index := map[match]int{}
	for _, d := range all {
		i, repeated := index[d.match]
		if !repeated {
			index[d.match] = len(kept)
			kept = append(kept, d)
			continue
		}
		if earlier := kept[i]; earlier.field != defaultBackendField && deref(earlier.backend.Service) != deref(d.backend.Service) {
			r.warnf(ReasonPathRepeated, earlier.field, "path %q is listed again with another backend, and the last one wins: remove %s",
				clip(d.path), strings.TrimSuffix(earlier.field, ".backend"))
		}
		kept[i] = d
	}
	return kept
}
