package l7

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// table is one version of a Site's settings. It never changes.
type table struct {
	// routes are in order of precedence.
	routes  []*route
	plain   towlinev1.PlainMode
	funnel  bool
	onPodIP bool
}

type route struct {
	host string
	// path is decoded. A prefix has no final slash, so the root is "".
	path    string
	exact   bool
	backend *backend
}

// refusal is an answer that the proxy gives in a backend's place.
type refusal struct {
	status int
	text   string
}

var (
	refuseNoRoute   = &refusal{http.StatusNotFound, "no route matches this host and path"}
	refuseAmbiguous = &refusal{http.StatusBadRequest, "the path could mean more than one route: remove its dot segments and encoded or doubled slashes"}
	refuseTarget    = &refusal{http.StatusBadRequest, "the request target is not a valid path"}
	refuseLongPath  = &refusal{http.StatusRequestURITooLong, "the path is too long"}
	refuseConnect   = &refusal{http.StatusMethodNotAllowed, "CONNECT is not served"}
)

func newTable(spec towlinev1.HTTP) (*table, error) {
	t := &table{plain: spec.Plain, funnel: spec.Funnel, onPodIP: spec.OnPodIP}
	// Backwards, so that the last of two equal routes wins.
	for _, in := range slices.Backward(spec.Routes) {
		r, err := newRoute(in)
		if err != nil {
			return nil, fmt.Errorf("route for path %q: %w", in.Path, err)
		}
		t.routes = append(t.routes, r)
	}
	slices.SortStableFunc(t.routes, func(a, b *route) int {
		return cmp.Or(
			trueFirst(a.host != "", b.host != ""),
			cmp.Compare(len(b.path), len(a.path)),
			trueFirst(a.exact, b.exact),
		)
	})
	return t, nil
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

func newRoute(in towlinev1.Route) (*route, error) {
	if !strings.HasPrefix(in.Path, "/") {
		return nil, errors.New("the path must begin with a slash")
	}
	b, err := newBackend(in.Backend)
	if err != nil {
		return nil, err
	}
	r := &route{host: strings.ToLower(in.Host), path: literally.read(in.Path), exact: in.Exact, backend: b}
	if !r.exact {
		r.path = strings.TrimSuffix(mergeSlashes(r.path), "/")
	}
	return r, nil
}

// admits reports whether connections may come this way.
func (t *table) admits(a Arrival) bool {
	if a.Origin == FromFunnel {
		return t.funnel && a.TLS
	}
	return (a.Origin != FromCluster || t.onPodIP) && (a.TLS || t.plain != "")
}

// match finds the route for a path as the client sent it. The backend gets
// that same path and may read it in its own way, so a request is served only
// if every reading leads to the same route.
func (t *table) match(host, rawPath string) (*route, *refusal) {
	found := t.lookup(host, literally.read(rawPath))
	if found == nil {
		return nil, refuseNoRoute
	}
	var refused *refusal
	for r := range otherReadings(rawPath) {
		if len(rawPath) > maxOddPath {
			return nil, refuseLongPath
		}
		switch t.lookup(host, r.read(rawPath)) {
		case found:
		case nil:
			return nil, refuseNoRoute
		default:
			refused = refuseAmbiguous
		}
	}
	if refused != nil {
		return nil, refused
	}
	return found, nil
}

func (t *table) lookup(host, path string) *route {
	merged := mergeSlashes(path)
	for _, r := range t.routes {
		if r.host != "" && r.host != host {
			continue
		}
		if r.exact && r.path == path || !r.exact && hasSegments(merged, r.path) {
			return r
		}
	}
	return nil
}

// hasSegments reports whether path begins with the whole segments of prefix.
func hasSegments(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return ok && (rest == "" || rest[0] == '/')
}

// withoutPort gives a Host header's name, or its address as a URL spells it.
func withoutPort(host string) string {
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		return host[:i]
	}
	return host
}

// routeHost spells a Host header as routes do.
func routeHost(host string) string {
	return strings.ToLower(strings.TrimSuffix(withoutPort(host), "."))
}
