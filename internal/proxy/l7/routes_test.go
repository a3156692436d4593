package l7

import (
	"net/http"
	"net/url"
	"path"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/test/must"
)

func to(service, host, path string, exact bool) towlinev1.Route {
	return towlinev1.Route{Host: host, Path: path, Exact: exact, Backend: towlinev1.Backend{Service: service}}
}

// routed gives a site as an Ingress has it.
func routed(plain towlinev1.PlainMode, routes ...towlinev1.Route) towlinev1.HTTP {
	spec := towlinev1.HTTP{EarlierSite: towlinev1.EarlierSite{Plain: plain, Routes: routes}}
	spec.Migrate()
	return spec
}

// outcome gives the Service that a request reaches, or the status that refuses it.
func outcome(t *table, host, rawPath string) string {
	q := &question{host: routeHost(host), caller: &Caller{}}
	r, refused := t.find(httpsPort).listeners.Best(q.host).route(q, rawPath)
	if refused != nil {
		return strconv.Itoa(refused.status)
	}
	return r.targets.Next().backend.Service
}

func compile(spec towlinev1.HTTP) (*table, error) {
	return newTable(spec, newTransports(nil), &table{})
}

func TestMatch(t *testing.T) {
	routes := must.Get(compile(routed("",
		to("overridden", "", "/api", false),
		to("api", "", "/api/", false),
		to("v2", "", "/api/v2", false),
		to("v2-index", "", "/api/v2", true),
		to("status", "", "/status", true),
		to("slash", "", "/dir/", true),
		to("accent", "", "/café", false),
		to("shop", "shop.example", "/", false),
		to("blog", "blog.example", "/posts", false),
	)))
	for _, tc := range []struct{ host, path, want string }{
		{"x", "/", "404"},
		{"x", "/api", "api"},
		{"x", "/api/", "api"},
		{"x", "/api/x", "api"},
		{"x", "/apix", "404"},
		{"x", "/API", "404"},
		{"x", "/api/v2", "v2-index"},
		{"x", "/api/v2/", "v2"},
		{"x", "/api/v20", "api"},
		{"x", "/status", "status"},
		{"x", "/status/", "404"},
		{"x", "/status/x", "404"},
		{"x", "/dir", "404"},
		{"x", "/dir/", "slash"},
		{"x", "/caf%C3%A9/x", "accent"},
		{"x", "/%61pi", "api"},

		{"Shop.Example.:443", "/api/v2", "shop"},
		{"blog.example", "/posts/1", "blog"},
		{"blog.example", "/api", "api"},
		{"[::1]:443", "/posts", "404"},

		{"x", "/api/a%2Fb", "api"},
		{"x", "/api/a/../b", "api"},
		{"x", "/api/.well-known/..x", "api"},
		{"x", "/api/a;b=c", "api"},
		{"x", "//api//x", "api"},
		{"x", "/api%2Fx", "404"},
		{"x", "/api/../hidden", "404"},
		{"x", "/hidden/../api", "404"},
		{"x", "/api/%2e%2E/hidden", "404"},
		{"x", "/api/..%2fhidden", "404"},
		{"x", `/api/..\hidden`, "404"},
		{"x", "/api/..;/hidden", "404"},
		{"x", "/api//../hidden", "404"},
		{"x", "/api/a%2Fb/../../hidden", "404"},
		{"x", "/api/../%2e/api", "404"},
		{"x", "/api" + strings.Repeat("/.", maxOddPath), "414"},
		{"x", "/api/../status", "400"},
		{"x", "/api/v2%2Fx", "400"},
		{"x", "/api/./v2/x", "400"},
	} {
		if got := outcome(routes, tc.host, tc.path); got != tc.want {
			t.Errorf("%s%s leads to %s, want %s", tc.host, tc.path, got, tc.want)
		}
	}
}

func TestServedPathsStayInsideTheirRoute(t *testing.T) {
	routes := must.Get(compile(routed("", to("open", "", "/open", false))))
	piece := rapid.SampledFrom([]string{"/", "/", "/..", "/.", "open", "a", ".", "%2e", "%2F", ";"})
	rapid.Check(t, func(t *rapid.T) {
		raw := "/open" + strings.Join(rapid.SliceOfN(piece, 0, 10).Draw(t, "pieces"), "")
		if outcome(routes, "x", raw) != "open" {
			return
		}
		for _, seen := range []string{path.Clean(raw), path.Clean(must.Get(url.PathUnescape(raw)))} {
			if !hasSegments(seen, "/open") {
				t.Fatalf("%s was served, but a backend may read it as %s", raw, seen)
			}
		}
	})
}

func TestABadSpecLeavesNoOldRoute(t *testing.T) {
	site := startSite(t, startProxy(t, Options{}), everything(at(startBackend(t, app("old")))))
	for want, route := range map[string]towlinev1.Route{
		"must begin with a slash": {Path: "api"},
		"is not ip:port":          {Path: "/", Backend: at("app:80")},
	} {
		if err := site.Update(routed("", route)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		if got := https2.connect(t, site, Arrival{}).send(t, http.MethodGet, "/", nil); got.status == http.StatusOK {
			t.Errorf("after %+v, the answer is %+v", route, got)
		}
	}
}

func TestSitesCostLittle(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	p, spec := startProxy(t, Options{}), everything(at(startBackend(t, app("a"))))
	sites := make([]*Site, 5000)
	before := heap()
	for i := range sites {
		sites[i] = startSite(t, p, spec)
	}
	each := (heap() - before) / int64(len(sites))
	t.Logf("a site takes %d bytes", each)
	if each > 2560 {
		t.Errorf("a site takes %d bytes", each)
	}
	https2.connect(t, sites[len(sites)-1], Arrival{}).expect(t, "/", "a")
}
