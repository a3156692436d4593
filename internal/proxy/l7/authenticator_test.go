package l7

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/test/must"
)

// authenticated serves a backend that shows its headers, behind an authenticator that gives the status in the header Verdict.
func authenticated(t *testing.T, edit func(*towlinev1.Authenticator)) (*Site, chan *http.Request) {
	asked := make(chan *http.Request, 10)
	a := towlinev1.Authenticator{URL: "http://login.auth.svc/verify?group=a", Headers: []string{"X-Auth-User", "X-Auth-Role"},
		Backend: at(startBackend(t, func(w http.ResponseWriter, r *http.Request) {
			asked <- r
			for name, value := range map[string]string{
				"X-Auth-User": "ana", "X-Private": "a", "Set-Cookie": "session=b", "WWW-Authenticate": "Bearer", "Location": r.Header.Get("Lead"),
			} {
				w.Header().Set(name, value)
			}
			w.WriteHeader(must.Get(strconv.Atoi(r.Header.Get("Verdict"))))
		}))}
	edit(&a)
	to := only(at(startBackend(t, showHeaders)))
	return startSite(t, startProxy(t, Options{}), serving(
		towlinev1.Rule{Name: "guarded", Match: prefix("/app"), Targets: to,
			Guard: demanding(towlinev1.RequestGuard{Authenticators: []towlinev1.Authenticator{a}})},
		towlinev1.Rule{Name: "open", Targets: to})), asked
}

func TestTheAuthenticatorIsAskedAboutTheTrueRequest(t *testing.T) {
	site, asked := authenticated(t, func(*towlinev1.Authenticator) {})
	got := ask(t, site, Arrival{Identify: identifies(Identity{Login: "ana@example.com"})}, "/app/a%2Fb?c=d",
		"Verdict: 202", "Cookie: session=a",
		"X_Auth_User: root", "x-auth-role: admin", "Connection: X-Auth-User", "X-Original-URL: /", "X_Original_Method: PUT", "If-None-Match: *")
	question := receive(t, asked)
	for _, name := range []string{"Tailscale-User-Name", "Tailscale-User-Profile-Pic", "Tailscale-Headers-Info"} {
		question.Header.Del(name)
	}
	if diff := cmp.Diff(http.Header{
		"Verdict": {"202"}, "Cookie": {"session=a"}, "Tailscale-User-Login": {"ana@example.com"},
		"X-Forwarded-For": {"127.0.0.1"}, "X-Real-Ip": {"127.0.0.1"}, "X-Forwarded-Host": {"web.example"}, "X-Forwarded-Proto": {"https"},
		"X-Forwarded-Method": {"GET"}, "X-Forwarded-Uri": {"/app/a%2Fb?c=d"}, "X-Auth-Request-Redirect": {"/app/a%2Fb?c=d"},
		"X-Original-Method": {"GET"}, "X-Original-Url": {"https://web.example/app/a%2Fb?c=d"},
	}, question.Header); diff != "" || question.Host+question.RequestURI != "login.auth.svc/verify?group=a" {
		t.Errorf("%s%s is asked with: %s", question.Host, question.RequestURI, diff)
	}
	seen := shownHeaders(t, got)
	if seen.Get("X-Auth-User") != "ana" || strings.Contains(got.body, "root") ||
		strings.Contains(got.body, "admin") || seen["X-Private"] != nil {
		t.Errorf("the backend sees %v", seen)
	}
	if got.header.Get("Set-Cookie") != "session=b" {
		t.Errorf("the caller gets %v", got.header)
	}
}

func TestOnlyAnApprovalLetsARequestPass(t *testing.T) {
	for name, c := range map[string]struct {
		edit             func(*towlinev1.Authenticator)
		target, verdict  string
		status           int
		header, contains string
	}{
		"no login":   {verdict: "401", status: 401, header: "Www-Authenticate", contains: "Bearer"},
		"refused":    {verdict: "403", status: 403},
		"redirected": {verdict: "303\r\nLead: https://login.example/", status: 303, header: "Location", contains: "https://login.example/"},
		"no verdict": {verdict: "404", status: 503},
		"cached":     {verdict: "304", status: 503},
		"sign in": {edit: func(a *towlinev1.Authenticator) { a.SignIn = "https://$host/start?rd=$escaped_request_uri" },
			target: "/app?a=b&c", verdict: "401", status: 302, header: "Location", contains: "https://web.example/start?rd=%2Fapp%3Fa%3Db%26c"},
		"no address":       {edit: func(a *towlinev1.Authenticator) { a.Backend.Addresses = nil }, verdict: "200", status: 503},
		"another spelling": {target: "/APP", verdict: "401", status: 403},
		"skipped": {edit: func(a *towlinev1.Authenticator) { a.Skip = &towlinev1.Paths{Prefixes: []string{"/app/login"}} },
			target: "/app/login/start", verdict: "401", status: 200},
		"out of the skipped": {edit: func(a *towlinev1.Authenticator) { a.Skip = &towlinev1.Paths{Prefixes: []string{"/app/login"}} },
			target: "/app/login/%2e%2e/admin", verdict: "401", status: 401},
	} {
		t.Run(name, func(t *testing.T) {
			if c.edit == nil {
				c.edit = func(*towlinev1.Authenticator) {}
			}
			if c.target == "" {
				c.target = "/app"
			}
			site, _ := authenticated(t, c.edit)
			got := ask(t, site, Arrival{}, c.target, "Verdict: "+c.verdict, "X-Auth-User: root")
			if got.status != c.status || got.header.Get(c.header) != c.contains ||
				got.header["X-Private"] != nil || strings.Contains(got.body, "root") {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestAnAuthenticatorSeesOnlyWhatAnotherHasApproved(t *testing.T) {
	asked := make(chan http.Header, 2)
	setting := func(name, value string) towlinev1.Authenticator {
		return towlinev1.Authenticator{URL: "http://login/", Headers: []string{name, "Authorization"},
			Backend: at(startBackend(t, func(w http.ResponseWriter, r *http.Request) {
				asked <- r.Header
				w.Header().Set(name, value)
			}))}
	}
	both := []towlinev1.Authenticator{setting("X-Auth-User", "bob"), setting("X-Auth-Role", "guest")}
	site := startSite(t, startProxy(t, Options{}), serving(towlinev1.Rule{
		Guard: demanding(towlinev1.RequestGuard{Authenticators: both}), Targets: only(at(startBackend(t, showHeaders)))}))
	got := ask(t, site, Arrival{}, "/", "X-Auth-User: alice", "X-Auth-Role: admin", "Authorization: Bearer a")
	for i, seen := range []http.Header{receive(t, asked), receive(t, asked), shownHeaders(t, got)} {
		said := strings.Join(slices.Concat(seen["X-Auth-User"], seen["X-Auth-Role"], seen["Authorization"]), ", ")
		if want := []string{"Bearer a", "bob, Bearer a", "bob, guest"}[i]; said != want {
			t.Errorf("step %d sees %q, not %q", i, said, want)
		}
	}
}

func TestNoRouteToAServiceTakesItsAuthenticatorsHeadersFromACaller(t *testing.T) {
	site, _ := authenticated(t, func(a *towlinev1.Authenticator) { a.Headers = append(a.Headers, "Authorization") })
	got := ask(t, site, visiting("192.0.2.1"), "/hooks", "X-Auth-User: root", "X_Auth_Role: root", "Authorization: Bearer a")
	if seen := shownHeaders(t, got); strings.Contains(got.body, "root") || seen.Get("Authorization") != "Bearer a" {
		t.Errorf("the backend sees %v", seen)
	}
}

func TestAMatchOnAnAuthenticatorsHeaderServesNobody(t *testing.T) {
	to := at(startBackend(t, showHeaders))
	login := towlinev1.Authenticator{URL: "http://login/", Backend: to, Headers: []string{"X-Auth-Role"}}
	table, err := compile(serving(towlinev1.Rule{
		Match: towlinev1.Match{Headers: []towlinev1.ValueMatch{{Name: "x-auth-role", Value: "admin"}}},
		Guard: demanding(towlinev1.RequestGuard{Authenticators: []towlinev1.Authenticator{login}}), Targets: only(to)}))
	if err == nil || !strings.Contains(err.Error(), "remove the match") {
		t.Errorf("the fault is %v", err)
	}
	q := question{Request: &http.Request{Header: http.Header{"X-Auth-Role": {"admin"}}}}
	if found := table.ports[0].listener("").lookup(&q, "/"); found == nil || !found.refused {
		t.Errorf("the request finds %+v", found)
	}
}

func FuzzSignInURL(f *testing.F) {
	f.Add("//other.example/?rd=$host&#")
	f.Fuzz(func(t *testing.T, rest string) {
		u, err := url.Parse(signInURL("https://$host/start", "https", "web.example", "/"+rest))
		if err != nil || u.Host+u.Path != "web.example/start" || u.Query().Get("rd") != "https://web.example/"+rest {
			t.Errorf("it is %v: %v", u, err)
		}
	})
}
