package translate_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
)

const goodRedirect = "https://shop-wiki.example.ts.net/callback"

var withSingleSignOn = translate.Defaults{
	SingleSignOn: translate.SingleSignOn{ProxyGroup: "sso", Hostname: "login", Namespaces: []string{"shop", "billing"}},
	Tenants:      translate.Tenants{"*": {AllowedRedirectHosts: []string{"shop-*.example.ts.net"}}},
}

func oidcClient(namespace, name string, redirects ...string) towlinev1.OIDCClient {
	return towlinev1.OIDCClient{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: towlinev1.OIDCClientSpec{RedirectURIs: redirects}}
}

func TestABadRedirectURIIsLeftOut(t *testing.T) {
	for uri, want := range map[string]string{
		"https://*.example.ts.net/":                    "wildcard",
		goodRedirect + "#":                             "fragment",
		"/callback":                                    "not a URL",
		"javascript://shop-a.example.ts.net/":          "not a URL",
		"https://shop-a.example.ts.net@example.com/":   "not a URL",
		`https://shop-a.example.ts.net/\example.com`:   "not a URL",
		goodRedirect + " ":                             "not a URL",
		"https://example.com/shop-a.example.ts.net":    "may not send users",
		"https://shop-a.example.com.example.ts.net/cb": "may not send users",
	} {
		c := oidcClient("shop", "wiki", uri, goodRedirect)
		got := translate.OIDCClient(&c, withSingleSignOn)
		if len(got.Findings) != 1 || !strings.Contains(got.Findings[0].Message, want) ||
			!slices.Equal(got.Client.RedirectURIs, []string{goodRedirect}) {
			t.Errorf("%q gives %+v and %+v", uri, got.Client, got.Findings)
		}
	}
}

func TestAMistakeInAnOIDCClientOpensNothing(t *testing.T) {
	c := oidcClient("shop", "wiki", goodRedirect)
	c.Spec.Allow = &towlinev1.AllowedUsers{Users: []string{"group:dev"}}
	got := translate.OIDCClient(&c, withSingleSignOn)
	if got.Client.Allow == nil || len(got.Client.Allow.Users) > 0 || len(got.Findings) != 1 {
		t.Errorf("a bad user gives %+v and %+v", got.Client, got.Findings)
	}
	c.Spec.Allow, c.Annotations = nil, map[string]string{"towline.dev/allow": "alice@example.com"}
	for _, c := range []towlinev1.OIDCClient{c, oidcClient("unlisted", "wiki", goodRedirect), oidcClient("shop", "wiki")} {
		if got := translate.OIDCClient(&c, withSingleSignOn); got.Client != nil || len(got.Findings) != 1 {
			t.Errorf("%+v gives %+v and %+v", c, got.Client, got.Findings)
		}
	}
}

func TestANamespaceCannotCrowdOutOtherClients(t *testing.T) {
	var clients []towlinev1.OIDCClient
	for i := range 1000 {
		c := oidcClient("shop", fmt.Sprint("c", i), goodRedirect+strings.Repeat("/a", 1000))
		c.CreationTimestamp = metav1.NewTime(time.Unix(int64(1000-i), 0))
		clients = append(clients, c)
	}
	last := oidcClient("billing", "books", goodRedirect)
	last.CreationTimestamp = metav1.Now()
	group := &tsv1.ProxyGroup{ObjectMeta: metav1.ObjectMeta{Name: "sso"}, Spec: tsv1.ProxyGroupSpec{Type: tsv1.ProxyGroupTypeIngress}}
	issuer := translate.ProxyGroup(group, append(clients, last), withSingleSignOn).Spec.Issuer()
	if issuer.Client("books.billing") == nil || issuer.Client("c999.shop") == nil || issuer.Client("c0.shop") != nil {
		t.Errorf("the issuer has %d clients", len(issuer.Clients))
	}
}

func TestABlockedIssuerFollowsItsClients(t *testing.T) {
	group := &tsv1.ProxyGroup{ObjectMeta: metav1.ObjectMeta{Name: "sso"}, Spec: tsv1.ProxyGroupSpec{Type: tsv1.ProxyGroupTypeIngress}}
	clients := []towlinev1.OIDCClient{oidcClient("shop", "kept", goodRedirect), oidcClient("shop", "deleted", goodRedirect)}
	had := translate.ProxyGroup(group, clients, withSingleSignOn).Spec
	if got := translate.Narrow(had, translate.ProxyGroup(group, clients[:1], withSingleSignOn)).Issuer(); len(got.Clients) != 1 {
		t.Errorf("after a deletion it has %+v", got)
	}
	group.Annotations = map[string]string{"towline.dev/allow": "alice@example.com"}
	if got := translate.Narrow(had, translate.ProxyGroup(group, clients, withSingleSignOn)).Issuer(); len(got.Clients) != 0 {
		t.Errorf("with a guard that it cannot enforce it has %+v", got)
	}
}

func FuzzRedirectURI(f *testing.F) {
	f.Add(goodRedirect)
	f.Add("http://SHOP-a.example.ts.net.:8080/?a=%2F")
	f.Add("https://[::1%25x]/")
	f.Fuzz(func(t *testing.T, uri string) {
		c := oidcClient("shop", "wiki", uri)
		got := translate.OIDCClient(&c, withSingleSignOn)
		if (got.Client == nil) != (len(got.Findings) > 0) {
			t.Fatalf("got %+v and %+v", got.Client, got.Findings)
		}
		if parsed, err := url.Parse(uri); got.Client != nil &&
			(err != nil || !strings.HasSuffix(strings.TrimSuffix(strings.ToLower(parsed.Hostname()), "."), ".example.ts.net")) {
			t.Errorf("%q is accepted", uri)
		}
	})
}
