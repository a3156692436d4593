package l7

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/test/must"
)

func hourly(requests int32) *towlinev1.Rate {
	return &towlinev1.Rate{Requests: requests, Period: metav1.Duration{Duration: time.Hour}}
}

func demanding(g towlinev1.RequestGuard) towlinev1.Guard { return towlinev1.Guard{RequestGuard: g} }

func visiting(address string) Arrival {
	return Arrival{TLS: true, Origin: FromFunnel, Source: netip.AddrPortFrom(netip.MustParseAddr(address), 1)}
}

// ask sends a request's head over TLS, on a new connection.
func ask(t *testing.T, site *Site, arrival Arrival, target string, lines ...string) answer {
	t.Helper()
	arrival.TLS = true
	return sendRaw(t, tls.Client(dial(t, open(t, site, arrival)), clientTLS()),
		append([]string{"GET " + target + " HTTP/1.1", "Host: web.example"}, lines...)...)
}

func TestEachCallerHasItsOwnRateOnEachRoute(t *testing.T) {
	to, once := only(at(startBackend(t, app("a")))), demanding(towlinev1.RequestGuard{Rate: hourly(1)})
	spec := serving(towlinev1.Rule{Name: "a", Match: prefix("/a"), Guard: once, Targets: to},
		towlinev1.Rule{Name: "b", Match: prefix("/b"), Guard: once, Targets: to}, towlinev1.Rule{Name: "open", Targets: to})
	site := startSite(t, startProxy(t, Options{}), spec)
	device := func(address string, others ...netip.Addr) Arrival {
		source := netip.MustParseAddr(address)
		own := append(others, source)
		slices.SortFunc(own, netip.Addr.Compare)
		return Arrival{Source: netip.AddrPortFrom(source, 1), Identify: identifies(Identity{Node: "n", Addresses: own})}
	}
	for i, step := range []struct {
		from   Arrival
		path   string
		status int
	}{
		{visiting("192.0.2.1"), "/a", 200}, {visiting("192.0.2.1"), "/a/x", 429}, {visiting("192.0.2.1"), "/A", 403},
		{visiting("192.0.2.1"), "/b", 200}, {visiting("192.0.2.1"), "/", 200}, {visiting("192.0.2.2"), "/a", 200},
		{visiting("2001:db8::1"), "/a", 200}, {visiting("2001:db8::2"), "/a", 429}, {visiting("2001:db8:0:1::1"), "/a", 200},
		{device("100.64.0.1"), "/a", 200}, {device("fd7a:115c:a1e0::1", netip.MustParseAddr("100.64.0.1")), "/a", 429},
		{device("fd7a:115c:a1e0::2"), "/a", 200},
	} {
		must.Succeed(t, site.Update(spec)) // As whenever a Pod comes or goes.
		got := ask(t, site, step.from, step.path)
		if got.status != step.status || (got.header.Get("Retry-After") != "") != (got.status == 429) {
			t.Errorf("step %d: got %+v, want %d", i, got, step.status)
		}
	}
}

func TestEachPublicAddressIsCapped(t *testing.T) {
	spec := serving(towlinev1.Rule{Match: prefix("/a"), Targets: only(at(startBackend(t, app("a"))))})
	if got := must.Get(compile(spec)).funnelRate; got != towlinev1.DefaultFunnelRate {
		t.Errorf("the default is %s", got)
	}
	guardListener(&spec, 0, demanding(towlinev1.RequestGuard{FunnelRate: hourly(2)}))
	site := startSite(t, startProxy(t, Options{headerTimeout: time.Hour}), spec)
	var got []int
	for _, from := range []Arrival{visiting("192.0.2.1"), {}} {
		for _, path := range []string{"/a", "/missing", "/a"} {
			got = append(got, ask(t, site, from, path).status)
		}
	}
	if want := []int{200, 404, 429, 200, 404, 200}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	var taken []net.Conn
	defer func() { closeAll(taken) }()
	for range MaxVisitorConnections + 1 {
		near, far := net.Pipe()
		site.Serve(far, visiting("192.0.2.3"))
		if _, err := near.Write([]byte{0x16}); err == nil {
			taken = append(taken, near)
		}
	}
	if other := ask(t, site, visiting("192.0.2.4"), "/a"); len(taken) != MaxVisitorConnections || other.status != 200 {
		t.Errorf("one address has %d connections, and another gets %d", len(taken), other.status)
	}
}

func TestNoBackendGetsABodyOverTheLimit(t *testing.T) {
	const limit = 1024
	eachClient(t, func(t *testing.T, kind clientKind) {
		var overrun atomic.Bool
		backend := startBackend(t, func(_ http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if len(body) > limit || err == nil && len(body) != limit {
				overrun.Store(true)
			}
		})
		spec := serving(towlinev1.Rule{Guard: demanding(towlinev1.RequestGuard{MaxBodySize: limit}), Targets: only(at(backend))})
		guardListener(&spec, 0, demanding(towlinev1.RequestGuard{MaxBodySize: 2 * limit}))
		c := kind.connect(t, startSite(t, startProxy(t, Options{}), spec), Arrival{})
		for size, want := range map[int]int{limit: 200, limit + 1: 413} {
			declared := c.send(t, http.MethodPost, "/", strings.NewReader(strings.Repeat("x", size)))
			chunked := c.send(t, http.MethodPost, "/", io.MultiReader(strings.NewReader(strings.Repeat("x", size))))
			if declared.status != want || chunked.status != want || overrun.Load() {
				t.Errorf("%d bytes get %d, and in chunks %d; the backend took too much: %t", size, declared.status, chunked.status, overrun.Load())
			}
		}
	})
}

var hooks = &towlinev1.Paths{Prefixes: []string{"/hooks"}}

var leavingHooks = []string{
	"/", "/admin", "/hooksy", "/HOOKS", "/%68ooks", "//hooks/admin", "/hooks;a/b", "/hooks%2fa", "/admin/../hooks", "/hooks/../admin",
	"/hooks/%2e%2e/admin", "/hooks/..%2fadmin", "/hooks/%252e%252e/admin", "/hooks/..;/admin", `/hooks/..\admin`, "/hooks/..%20/admin",
	"/hooks/..%00x/admin", "/hooks/.../admin",
}

func TestTheInternetSeesOnlyThePublicPaths(t *testing.T) {
	onRule, onListener := named("app", prefix("/")), serving(named("app", prefix("/")))
	onRule.FunnelPaths = hooks
	guardListener(&onListener, 0, demanding(towlinev1.RequestGuard{FunnelPaths: hooks}))
	for _, spec := range []towlinev1.HTTP{serving(onRule), onListener} {
		routes := must.Get(compile(spec))
		from := func(origin Origin, target string) string {
			return reaches(routes, &http.Request{Method: http.MethodGet, Host: "x", RequestURI: target}, Caller{Origin: origin})
		}
		for _, target := range []string{"/hooks", "/hooks/", "/hooks/a..b/c%2Fd?x=../y"} {
			if got := from(FromFunnel, target); got != "app" {
				t.Errorf("%s leads to %s", target, got)
			}
		}
		for _, target := range leavingHooks {
			if public, private := from(FromFunnel, target), from(FromTailnet, target); public != "404" || private != "app" {
				t.Errorf("%s leads the internet to %s, and the tailnet to %s", target, public, private)
			}
		}
	}
}

func FuzzPublicPath(f *testing.F) {
	for _, seed := range append(leavingHooks, "/hooks/a//b;c/./%25") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		if len(raw) > 100 || !staysUnder(hooks, raw) {
			return
		}
		for _, path := range slices.AppendSeq(slices.Collect(readings(raw)), hostless(raw)) {
			if !hasSegments(path, "/hooks") {
				t.Errorf("%q is public, and can be read as %q", raw, path)
			}
		}
	})
}

func TestExplainKnowsTheDemands(t *testing.T) {
	rule := named("app", prefix("/"))
	rule.RequestGuard = towlinev1.RequestGuard{Rate: hourly(5), FunnelPaths: hooks,
		Authenticators: []towlinev1.Authenticator{{Backend: towlinev1.Backend{Service: "login"}}}}
	for target, want := range map[string]string{
		"/admin": "the path is not one of those that are open to the internet",
		"/hooks": "each public address is limited to 500/10s; each caller is limited to 5/h; Service login must still approve each request",
	} {
		asked := wire.Request{Port: httpsPort, Host: "x", Method: http.MethodGet, Target: target}
		got, _ := Explain(serving(rule), asked, Caller{Origin: FromFunnel})
		if strings.Join(got.Grounds, "; ") != want || got.Denied != (target == "/admin") {
			t.Errorf("%s: %+v", target, got)
		}
	}
}
