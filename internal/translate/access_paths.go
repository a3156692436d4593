package translate

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	networkingv1 "k8s.io/api/networking/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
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
	// path is spelt by asPrefix, and written as in the annotation.
	path, written string
	access        *towlinev1.Access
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
	r.enforceForeign(&a.Guard, ing)
	r.readRequestGuard(&a.Guard, ing)
	return a
}

// plainPath matches a path that can be nothing else, such as a pattern or a list.
var plainPath = regexp.MustCompile(`^(/+([\pL\pN_~@+=-]|%[0-9a-fA-F]{2}|\.+[\pL\pN_~@+=-])*)+$`)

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
	return all, findSlip(all, paths)
}

// findPath reads "/path" or "host/path". The Ingress must serve requests for it.
func findPath(key string, s site, paths map[string][]declared) (pathAccess, error) {
	host, rest, ok := strings.Cut(key, "/")
	p := pathAccess{path: asPrefix("/" + rest), written: "/" + strings.TrimRight(rest, "/")}
	if host = names.CanonicalDNS(host); host != "" {
		if p.served = &host; s.answersTo(host) {
			host = ""
		}
	}
	line := match{path: p.path}
	overlaps := func(path string, exact bool) bool {
		return line.within(match{path, exact}) || match{path: path}.within(line)
	}
	switch {
	case !ok || !p.meets(paths, overlaps):
		return p, fmt.Errorf(
			`%q is not a path of this Ingress: begin each line with one that it serves, `+
				`as in "/admin: alice@example.com" or "wiki.example.com/: tag:ci"`, clip(key))
	case !p.isDeclared(paths) && !plainPath.MatchString(p.written):
		return p, fmt.Errorf("%q is not a plain path: write one prefix on each line, which covers everything below it", clip(key))
	}
	return p, nil
}

// meets reports whether a path of a host that the line applies to passes a test.
func (p pathAccess) meets(paths map[string][]declared, test func(path string, exact bool) bool) bool {
	for served, list := range paths {
		if p.appliesTo(served, served) && slices.ContainsFunc(list, func(d declared) bool { return test(asPrefix(d.path), d.exact) }) {
			return true
		}
	}
	return false
}

func (p pathAccess) isDeclared(paths map[string][]declared) bool {
	return p.meets(paths, func(path string, _ bool) bool { return path == p.path })
}

// findSlip refuses a line for a path that the Ingress does not list, if it is
// spelt almost as a listed one that no line covers. That one would stay open.
func findSlip(lines []pathAccess, paths map[string][]declared) error {
	for _, p := range lines {
		meant := func(path string, _ bool) bool {
			covered := slices.ContainsFunc(lines, func(l pathAccess) bool { return match{path: path}.within(match{path: l.path}) })
			return !covered && !(match{path: p.path}).within(match{path: path}) &&
				levenshtein.ComputeDistance(strings.ToLower(path), strings.ToLower(p.path)) <= min(len(path)/3, 2)
		}
		if !p.isDeclared(paths) && p.meets(paths, meant) {
			return fmt.Errorf(
				"%q is not a path of this Ingress, but nearly one that would stay open: correct it, or add it to spec.rules", clip(p.written))
		}
	}
	return nil
}

// asPrefix spells a path as the proxy compares prefixes.
func asPrefix(path string) string { return mergeSlashes(unescape(path)) }

func mergeSlashes(path string) string {
	return "/" + strings.Join(strings.FieldsFunc(path, func(c rune) bool { return c == '/' }), "/")
}

func unescape(path string) string {
	if decoded, err := url.PathUnescape(path); err == nil {
		return decoded
	}
	return path
}

// appliesTo reports whether the line is for a listener's routes, or for a wildcard over its host.
func (p pathAccess) appliesTo(served, host string) bool {
	return p.served == nil || *p.served == served || *p.served == wildcardOver(host)
}

// rank is higher for a line that names fewer hosts.
func (p pathAccess) rank() int {
	switch {
	case p.served == nil:
		return 0
	case strings.HasPrefix(*p.served, "*."):
		return 1
	}
	return 2
}

func (p pathAccess) samePlace(other pathAccess) bool {
	return p.path == other.path && (p.served == nil) == (other.served == nil) && deref(p.served) == deref(other.served)
}

// guardPaths gives each of a host's rules the line for the longest path at or
// above its own. Of two for one path, the line that names the host wins. A
// line's path that has no rule gets one, to the backend that would take it.
func (a ingressAccess) guardPaths(served, host string, rules []towlinev1.Rule) []towlinev1.Rule {
	for _, p := range a.paths {
		shared := slices.DeleteFunc(slices.Clone(rules), func(r towlinev1.Rule) bool { return len(r.Hosts) > 0 })
		if taker := indexRules(shared).taking(match{path: p.path}); p.appliesTo(served, host) &&
			taker != nil && matchOfRule(*taker).path != p.path {
			rules = append(rules, towlinev1.Rule{Match: towlinev1.Match{Path: p.written}, Targets: slices.Clone(taker.Targets)})
			towlinev1.SortRules(rules)
		}
	}
	for i, rule := range rules {
		var best pathAccess
		for _, p := range a.paths {
			closer := len(p.path) > len(best.path) || p.path == best.path && p.rank() > best.rank()
			if closer && p.appliesTo(served, host) && (match{path: asPrefix(rule.Match.Path)}).within(match{path: p.path}) {
				best = p
			}
		}
		rules[i].Access = best.access
	}
	return rules
}
