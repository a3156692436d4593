package l7

import (
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"tailscale.com/tailcfg"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/signing"
	"github.com/towline-k8s/towline/internal/proxy/assertion"
	"github.com/towline-k8s/towline/test/must"
	"github.com/towline-k8s/towline/test/verifier"
)

var (
	signed      = demanding(towlinev1.RequestGuard{SignedFor: []towlinev1.ObjectRef{{Name: "web"}}, UserHeaders: []string{"X-WEBAUTH-USER"}})
	anaAtLaptop = Arrival{Identify: identifies(Identity{Node: "laptop.example.ts.net", Login: "ana@example.com", Name: "Ana",
		Grants: tailcfg.PeerCapMap{"example.com/cap/a": {`{"role":"admin"}`}, "example.com/cap/b": {"{}"}}})}
)

func signWith(site *Site, keys signing.Keys) {
	site.SignWith(&Signing{must.Get(assertion.New(keys)), "web.example.ts.net"})
}

func TestABackendCanVerifyItsCaller(t *testing.T) {
	const audience = "https://web.example.ts.net"
	to, narrow := only(at(startBackend(t, showHeaders))), signed
	narrow.PassCapabilities = []string{"example.com/cap/a"}
	spec := serving(towlinev1.Rule{Match: prefix("/narrow"), Guard: narrow, Targets: to},
		towlinev1.Rule{Match: prefix("/named"), Hosts: []string{"*.example"}, Guard: signed, Targets: to},
		towlinev1.Rule{Guard: signed, Targets: to})
	p, keys := startProxy(t, Options{}), must.Get(signing.New())
	site, other := startSite(t, p, spec), startSite(t, p, spec)
	for _, from := range []Arrival{anaAtLaptop, visiting("192.0.2.1")} {
		if got := ask(t, site, from, "/"); got.status != http.StatusServiceUnavailable {
			t.Errorf("without keys: %+v", got)
		}
	}
	signWith(site, keys)
	signWith(other, must.Get(signing.New()))
	jwks := ask(t, site, Arrival{Origin: FromCluster}, names.JWKSPath).body
	token := func(site *Site, from Arrival, path string) string {
		return shownHeaders(t, ask(t, site, from, path)).Get(names.HeaderAssertion)
	}

	capabilities := map[string]any{"example.com/cap/a": []any{map[string]any{"role": "admin"}}}
	runner := Arrival{Identify: identifies(Identity{Node: "ci.example.ts.net", Login: "tagged-devices", Tags: []string{"tag:ci"}})}
	for said, want := range map[string]map[string]any{
		token(site, anaAtLaptop, "/narrow"): {
			"sub": "ana@example.com", "email": "ana@example.com", "name": "Ana", "device": "laptop.example.ts.net", "capabilities": capabilities,
		},
		token(site, runner, "/"): {"sub": "device:ci.example.ts.net", "tags": []any{"tag:ci"}, "device": "ci.example.ts.net"},
	} {
		got, err := verifier.Verify(jwks, said, audience)
		want["iss"], want["aud"], want["iat"], want["exp"] = audience, audience, got["iat"], got["exp"]
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%v: %s", err, diff)
		}
	}
	got, err := verifier.Verify(jwks, token(site, anaAtLaptop, "/named"), "https://web.example")
	if err != nil || len(got["capabilities"].(map[string]any)) != 2 {
		t.Errorf("on a host that the route names: %v, %v", got, err)
	}
	if _, err := verifier.Verify(jwks, token(other, anaAtLaptop, "/"), audience); err == nil {
		t.Error("another site can sign for this one")
	}

	before := token(site, anaAtLaptop, "/")
	signWith(site, must.Get(keys.Rotate()))
	_, cachedErr := verifier.Verify(jwks, token(site, anaAtLaptop, "/"), audience)
	_, lateErr := verifier.Verify(ask(t, site, Arrival{}, names.JWKSPath).body, before, audience)
	if err := errors.Join(cachedErr, lateErr); err != nil || token(site, anaAtLaptop, "/") == before {
		t.Errorf("across a rotation: %v", err)
	}
}

func TestCallersCannotStateTheirOwnIdentity(t *testing.T) {
	to := only(at(startBackend(t, showHeaders)))
	changing := towlinev1.Filters{RequestHeaders: &towlinev1.HeaderChanges{Set: []towlinev1.Header{
		{Name: names.HeaderAssertion, Value: "other"}, {Name: "X-Webauth-User", Value: "other"},
	}}}
	site := startSite(t, startProxy(t, Options{}), serving(
		towlinev1.Rule{Match: towlinev1.Match{Headers: []towlinev1.ValueMatch{{Name: "x-webauth-user", Value: "other"}}}, Guard: signed},
		towlinev1.Rule{Match: prefix("/signed"), Guard: signed, Filters: changing, Targets: to},
		towlinev1.Rule{Targets: to}))
	signWith(site, must.Get(signing.New()))
	for _, c := range []struct {
		from        Arrival
		path, login string
	}{
		{anaAtLaptop, "/signed", "ana@example.com"}, {anaAtLaptop, "/", ""},
		{visiting("192.0.2.1"), "/signed", ""}, {Arrival{Origin: FromCluster}, "/signed", ""}, {Arrival{}, "/signed", ""},
	} {
		got := ask(t, site, c.from, c.path, "Towline-Assertion: other", "towline_assertion: other", "TOWLINE.ASSERTION: other",
			"X-WEBAUTH-USER: other", "x_webauth_user: other", "Connection: Towline-Assertion, X-Webauth-User")
		seen := shownHeaders(t, got)
		if strings.Contains(got.body, "other") || seen.Get("X-Webauth-User") != c.login ||
			(seen[names.HeaderAssertion] == nil) != (c.login == "") {
			t.Errorf("from %s to %s, the backend sees %v", c.from.Origin, c.path, seen)
		}
	}
}

func TestOnlyTheTailnetIsToldWhoIsAllowed(t *testing.T) {
	site := startSite(t, startProxy(t, Options{}), serving(towlinev1.Rule{Guard: allow("tag:ops")}))
	laptop := anaAtLaptop
	laptop.Source = netip.MustParseAddrPort("100.64.0.1:1")
	for want, from := range map[string]Arrival{
		"you are ana@example.com on laptop.example.ts.net at 100.64.0.1, and the access rule admits only tag:ops": laptop,
		"you call from 192.0.2.1, with no tailnet identity":                                                       visiting("192.0.2.1"),
	} {
		if got := ask(t, site, from, "/"); got.status != http.StatusForbidden || got.body != refuseCaller.text+": "+want+"\n" {
			t.Errorf("got %+v", got)
		}
	}
}

func TestATokenNamesItsRoute(t *testing.T) {
	to := only(at(startBackend(t, showHeaders)))
	for signer, guards := range map[string]struct{ listener, rule towlinev1.Guard }{"Gateway": {listener: signed}, "route": {rule: signed}} {
		listener := towlinev1.Listener{Protocol: towlinev1.ListenHTTPS, Port: httpsPort, Guard: guards.listener, Rules: []towlinev1.Rule{
			{Name: "HTTPRoute a/web", Match: prefix("/a"), Guard: guards.rule, Targets: to},
			{Name: "HTTPRoute b/web", Match: prefix("/b"), Guard: guards.rule, Targets: to},
		}}
		site := startSite(t, startProxy(t, Options{}), routing(listener))
		signWith(site, must.Get(signing.New()))
		jwks := ask(t, site, Arrival{}, names.JWKSPath).body
		for _, tenant := range []string{"a", "b"} {
			token := shownHeaders(t, ask(t, site, anaAtLaptop, "/"+tenant)).Get(names.HeaderAssertion)
			if got, err := verifier.Verify(jwks, token, "https://web.example.ts.net"); err != nil || got["route"] != "HTTPRoute "+tenant+"/web" {
				t.Errorf("where the %s signs, %s gets %v: %v", signer, tenant, got, err)
			}
		}
	}
}
