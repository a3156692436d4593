package translate

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	networkingv1 "k8s.io/api/networking/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/names"
)

// ingressAccess is an Ingress's access annotations, read.
type ingressAccess struct {
	towlinev1.Guard
	paths []pathAccess
}

// pathAccess is one line of the annotation for paths.
type pathAccess struct {
	// served is the key of one host's routes, or nil for every host.
	served *string
	path   string
	access *towlinev1.Access
}

// ingressAccess reads the annotations. declared has the Ingress's paths, by host as in routes.
func (r *report) ingressAccess(ing *networkingv1.Ingress, s site, declared map[string][]declared) ingressAccess {
	a := ingressAccess{Guard: r.guard(ing)}
	if text, set := ing.Annotations[names.AnnotationAllowPaths]; set {
		var err error
		if a.paths, err = parsePathAccess(text, s, declared); err != nil {
			a.Access = r.refuseAll(annotationField(names.AnnotationAllowPaths), "annotation %s: %v", names.AnnotationAllowPaths, err)
		}
	}
	return a
}

func parsePathAccess(text string, s site, paths map[string][]declared) ([]pathAccess, error) {
	var all []pathAccess
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		key := line
		if end := strings.IndexFunc(line, unicode.IsSpace); end >= 0 {
			key = line[:end]
		}
		p, err := findPath(strings.TrimSuffix(key, ":"), s, paths)
		if err != nil {
			return nil, err
		}
		if p.access, err = parseAccess(line[len(key):]); err != nil {
			return nil, fmt.Errorf("for %q, %w", clip(key), err)
		}
		if slices.ContainsFunc(all, p.samePlace) {
			return nil, fmt.Errorf("%q has two lines: list its callers on one", clip(key))
		}
		all = append(all, p)
	}
	if len(all) == 0 {
		return nil, errors.New(`it names no path: write lines such as "/admin: alice@example.com", or remove it`)
	}
	return all, nil
}

// findPath reads "/path" or "host/path". It must be a path of the Ingress, so
// that a typing mistake cannot leave the real one open.
func findPath(key string, s site, paths map[string][]declared) (pathAccess, error) {
	host, rest, ok := strings.Cut(key, "/")
	p := pathAccess{path: asPrefix("/" + rest)}
	if host = names.CanonicalDNS(host); host != "" {
		if p.served = &host; s.answersTo(host) {
			host = ""
		}
	}
	for served, list := range paths {
		if ok && p.appliesTo(served) && slices.ContainsFunc(list, func(d declared) bool { return asPrefix(d.path) == p.path }) {
			return p, nil
		}
	}
	return p, fmt.Errorf(`%q is not a path of this Ingress: begin each line with one from spec.rules, as in "/admin: alice@example.com" or "wiki.example.com/: tag:ci"`, clip(key))
}

// asPrefix spells a path as the proxy compares prefixes.
func asPrefix(path string) string {
	if decoded, err := url.PathUnescape(path); err == nil {
		path = decoded
	}
	return "/" + strings.Join(strings.FieldsFunc(path, func(c rune) bool { return c == '/' }), "/")
}

func (p pathAccess) appliesTo(served string) bool { return p.served == nil || *p.served == served }

func (p pathAccess) samePlace(other pathAccess) bool {
	return p.path == other.path && (p.served == nil) == (other.served == nil) && deref(p.served) == deref(other.served)
}

// guardPaths gives each of a host's rules the line for the longest path at or
// above its own. Of two for one path, the line that names the host wins.
func (a ingressAccess) guardPaths(served string, rules []towlinev1.Rule) []towlinev1.Rule {
	for i, rule := range rules {
		var best pathAccess
		for _, p := range a.paths {
			closer := len(p.path) > len(best.path) || p.path == best.path && p.served != nil
			if closer && p.appliesTo(served) && (match{path: asPrefix(rule.Match.Path)}).within(match{path: p.path}) {
				best = p
			}
		}
		rules[i].Access = best.access
	}
	return rules
}

// digest changes with the rules. It is "" if every caller is admitted.
func (a ingressAccess) digest(ing *networkingv1.Ingress) string {
	if a.Access == nil && len(a.paths) == 0 {
		return ""
	}
	return names.Hash(12, fmt.Sprint(a.Access), ing.Annotations[names.AnnotationAllowPaths])
}

// Restrict makes an earlier translation refuse every caller, unless it has the
// access rules that a Result asks for now. An Ingress's last valid form keeps
// serving while it is invalid or moving, and must not outlive a stricter rule.
func Restrict(spec *towlinev1.ExposureSpec, now Result) {
	served := spec.HTTP
	if served == nil || now.AccessDigest == "" || deref(served.Routing).AccessDigest == now.AccessDigest {
		return
	}
	served.Routing = cmp.Or(served.Routing, &towlinev1.Routing{Listeners: site{}.listeners(spec, nil, ingressAccess{})})
	served.Routes, served.Routing.AccessDigest = nil, ""
	for i := range served.Routing.Listeners {
		served.Routing.Listeners[i].Access = &towlinev1.Access{}
	}
}
