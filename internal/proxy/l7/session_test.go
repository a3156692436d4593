package l7

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/test/must"
)

// pods gives a Service whose cluster IP answers "cluster IP", and each Pod with its name.
func pods(t *testing.T, service string, names ...string) towlinev1.Backend {
	b := towlinev1.Backend{Service: service, Addresses: []string{startBackend(t, app("cluster IP"))}}
	for _, name := range names {
		b.Endpoints = append(b.Endpoints, startBackend(t, app(name)))
	}
	return b
}

func (c *client) sendHeader(t *testing.T, name, value string) answer {
	req := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, c.url, nil))
	req.Header.Set(name, value)
	resp, err := c.Do(req)
	return read(t, resp, err)
}

func TestASessionKeepsItsPodOnEveryReplica(t *testing.T) {
	var stale atomic.Bool
	replica := func(targets ...towlinev1.Target) *client {
		rule := towlinev1.Rule{Targets: targets, Session: &towlinev1.Session{Name: "s", Salt: "salt"}}
		proxy := startProxy(t, Options{EndpointsCurrent: func() bool { return !stale.Load() }})
		return https2.connect(t, startSite(t, proxy, serving(rule)), Arrival{})
	}
	old, canary := pods(t, "old", "a", "b", "c"), pods(t, "canary", "d")
	first := replica(towlinev1.Target{Weight: 1, Backend: old}).send(t, http.MethodGet, "/", nil)
	cookie := must.Get(http.ParseSetCookie(first.header.Get("Set-Cookie")))
	if !cookie.Secure || !cookie.HttpOnly || cookie.MaxAge != 0 || strings.Contains(cookie.Value, "127.0.0.1") {
		t.Errorf("the cookie is %s", cookie)
	}
	expect := func(situation string, c *client, want string, renewed bool) {
		t.Helper()
		for range 4 {
			if got := c.sendHeader(t, "Cookie", "s=stray; s="+cookie.Value); got.body != want || (got.header.Get("Set-Cookie") != "") != renewed {
				t.Fatalf("%s: %q answers with the cookie %q, want %q", situation, got.body, got.header.Get("Set-Cookie"), want)
			}
		}
	}
	grown := old
	grown.Endpoints = append(pods(t, "old", "e", "f").Endpoints, old.Endpoints...)
	other := replica(towlinev1.Target{Weight: 1, Backend: canary}, towlinev1.Target{Weight: 0, Backend: grown})
	expect("with more Pods and no weight", other, first.body, false)
	stale.Store(true)
	expect("while endpoints may be stale", other, "cluster IP", false)
	stale.Store(false)
	expect("after that", other, first.body, false)
	expect("without its Pod", replica(towlinev1.Target{Weight: 1, Backend: canary}), "d", true)
}

func TestASessionLeavesAPodThatCannotBeDialled(t *testing.T) {
	service := pods(t, "app", "a")
	service.Endpoints = append(service.Endpoints, closedPort(t))
	spec := &towlinev1.Session{Name: "X-Session", Header: true}
	token := newSessions(spec).idOf(seat{&target{backend: &backend{Service: "app"}}, service.Endpoints[1]}) + ".0"
	c := https1.connect(t, startSite(t, startProxy(t, Options{}), serving(towlinev1.Rule{Targets: only(service), Session: spec})), Arrival{})
	moved := c.sendHeader(t, spec.Name, token)
	if moved.body != "a" || moved.header.Get(spec.Name) == "" {
		t.Fatalf("the answer is %+v", moved)
	}
	if again := c.sendHeader(t, spec.Name, moved.header.Get(spec.Name)); again.header.Get(spec.Name) != "" {
		t.Errorf("the new token is not taken: %+v", again)
	}
}

func TestASessionEndsWithItsLifetime(t *testing.T) {
	spec := &towlinev1.Session{Name: "s", Lifetime: &metav1.Duration{Duration: time.Hour}, Permanent: true}
	rule := towlinev1.Rule{Targets: only(pods(t, "app", "a")), Session: spec}
	cookie := must.Get(http.ParseSetCookie(oneRequest(t, rule, "GET / HTTP/1.1", "Host: web").header.Get("Set-Cookie")))
	if cookie.MaxAge != 3600 || cookie.Secure {
		t.Errorf("over plain HTTP, the cookie is %s", cookie)
	}
	id, _, _ := strings.Cut(cookie.Value, ".")
	for age, renewed := range map[time.Duration]bool{time.Minute: false, time.Hour: true} {
		sent := "Cookie: s=" + id + "." + strconv.FormatInt(time.Now().Add(-age).UnixMilli(), 10)
		if got := oneRequest(t, rule, "GET / HTTP/1.1", "Host: web", sent).header.Get("Set-Cookie"); (got != "") != renewed {
			t.Errorf("after %s, the answer has the cookie %q", age, got)
		}
	}
}

func TestASessionKeepsItsTargetAmongThoseOfOneService(t *testing.T) {
	service, spec := pods(t, "app", "a"), &towlinev1.Session{Name: "X-Session", Header: true}
	replica := func(weights ...int32) *client {
		rule := towlinev1.Rule{Session: spec}
		for i, weight := range weights {
			variant := []towlinev1.Header{{Name: "X-Variant", Value: strconv.Itoa(i)}}
			marks := towlinev1.Filters{ResponseHeaders: &towlinev1.HeaderChanges{Set: variant}}
			rule.Targets = append(rule.Targets, towlinev1.Target{Weight: weight, Backend: service, Filters: marks})
		}
		return https1.connect(t, startSite(t, startProxy(t, Options{}), serving(rule)), Arrival{})
	}
	even := replica(1, 1, 1)
	for i, first := range []*client{replica(1, 0, 0), replica(0, 1, 0), replica(0, 0, 1)} {
		token := first.send(t, http.MethodGet, "/", nil).header.Get(spec.Name)
		if got := even.sendHeader(t, spec.Name, token).header; got.Get("X-Variant") != strconv.Itoa(i) || got.Get(spec.Name) != "" {
			t.Errorf("a session with target %d is answered with %v", i, got)
		}
	}
}

// FuzzSessionToken checks that a token leads nowhere but to a seat of its rule, and that the salt hides which.
func FuzzSessionToken(f *testing.F) {
	own := seat{&target{backend: &backend{Service: "app"}}, "10.244.0.9:80"}
	s := newSessions(&towlinev1.Session{Name: "s", Salt: "salt"})
	s.add(own.target, at(own.address))
	for _, seed := range []string{s.idOf(own) + ".1", newSessions(&towlinev1.Session{}).idOf(own) + ".1", own.address, ".", `"; s=`} {
		f.Add("s=" + seed)
	}
	f.Fuzz(func(t *testing.T, cookies string) {
		found := s.find(&http.Request{Header: http.Header{"Cookie": {cookies}}})
		if found != (seat{}) && (found != own || !strings.Contains(cookies, s.idOf(own))) {
			t.Errorf("%q leads to %v", cookies, found)
		}
	})
}
