package translate_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
)

const ours = "towline.dev/"

func rate(requests int32, period time.Duration) *towlinev1.Rate {
	return &towlinev1.Rate{Requests: requests, Period: metav1.Duration{Duration: period}}
}

func ingressWith(pairs ...string) translate.Result {
	return translate.Ingress(newIngress("a", pairs...), newCluster(), defaults)
}

func guardOf(spec *towlinev1.ExposureSpec) towlinev1.Guard { return spec.HTTP.Listeners()[0].Guard }

var requestGuards = []string{
	ours + "rate-limit=5/s", ours + "funnel-rate-limit=9000/10s", ours + "max-body-size=1Ki", ours + "funnel-paths=/hooks/, /.well-known/a",
	ours + "user-header=X-WEBAUTH-USER", ours + "sign-identity=true", ours + "auth-url=http://api/verify",
}

func TestRequestGuardsAreRead(t *testing.T) {
	got := ingressWith(append([]string{nginx + "auth-signin=https://$host/start",
		nginx + "auth-response-headers=X-Forwarded-User, Authorization",
		nginx + "auth-url=https://web.apps.svc.cluster.local:80/a?b", ours + "auth-skip-paths=/start"}, requestGuards...)...)
	wantFinding(t, got, translate.Info, "")
	backend := func(service string, protocol towlinev1.BackendProtocol) towlinev1.Backend {
		return towlinev1.Backend{Service: service, Namespace: namespace, Port: 80, Protocol: protocol,
			Addresses: []string{newCluster().services[service].Spec.ClusterIP + ":80"}}
	}
	skip := &towlinev1.Paths{Prefixes: []string{"/start"}}
	want := towlinev1.Guard{RequestGuard: towlinev1.RequestGuard{
		Rate: rate(5, time.Second), FunnelRate: rate(9000, 10*time.Second), MaxBodySize: 1024,
		FunnelPaths: &towlinev1.Paths{Prefixes: []string{"/hooks", "/.well-known/a"}}, UserHeaders: []string{"X-WEBAUTH-USER"},
		SignedFor: []towlinev1.ObjectRef{{Kind: "Ingress", Namespace: namespace, Name: "a"}},
		Authenticators: []towlinev1.Authenticator{{Backend: backend("api", ""), URL: "http://api/verify", Skip: skip}, {
			Backend: backend("web", towlinev1.BackendHTTPS), URL: "https://web.apps.svc.cluster.local:80/a?b", Skip: skip,
			SignIn: "https://$host/start", Headers: []string{"X-Forwarded-User", "Authorization"},
		}},
	}}
	if diff := cmp.Diff(want, guardOf(got.Spec)); diff != "" || !got.Spec.HTTP.Funnel {
		t.Errorf("funnel is %t: %s", got.Spec.HTTP.Funnel, diff)
	}
}

func TestFunnelsSwitchClosesPublicPaths(t *testing.T) {
	for value, open := range map[string]bool{"true": true, "false": false, "": false} {
		if got := ingressWith("funnel="+value, ours+"funnel-paths=/hooks").Spec.HTTP.Funnel; got != open {
			t.Errorf("with %q, Funnel is open: %t", value, got)
		}
	}
}

func TestARequestGuardWithAMistakeAdmitsNobody(t *testing.T) {
	for pairs, fix := range map[string]string{
		ours + "rate-limit=5":                                                        "5/s",
		ours + "rate-limit=":                                                         "5/s",
		ours + "rate-limit=0/s":                                                      "5/s",
		ours + "rate-limit=5/0s":                                                     "5/s",
		ours + "funnel-rate-limit=1/25h":                                             "24 hours",
		ours + "max-body-size=8m":                                                    "10Mi",
		ours + "max-body-size=0":                                                     "above 0",
		ours + "max-body-size=1e999999999":                                           "10Mi",
		ours + "funnel-paths=/":                                                      "below /",
		ours + "funnel-paths=/hooks/*":                                               "plain path",
		ours + "funnel-paths=/hooks/..":                                              "plain path",
		ours + "user-header=Host":                                                    "choose another",
		ours + "user-header=towline_assertion":                                       "choose another",
		ours + "user-header=X-User: $login":                                          "name of a header",
		ours + "ratelimit=5/s":                                                       "write towline.dev/rate-limit",
		"towlin.dev/max-body-size=1Ki":                                               "write towline.dev/max-body-size",
		ours + "public-paths=/hooks":                                                 "write towline.dev/funnel-paths",
		ours + "auth-signin=/login":                                                  "add towline.dev/auth-url",
		ours + "auth-url=login/verify":                                               "name a Service",
		ours + "auth-url=http://a:secret@api/":                                       "without a user",
		ours + "auth-url=http://192.0.2.1/":                                          "name a Service",
		ours + "auth-url=https://login.example.com/":                                 "name a Service",
		ours + "auth-url=http://api.apps.svc.example.com":                            "cluster's domain",
		ours + "auth-url=http://login/":                                              "create it",
		ours + "auth-url=http://api:81/":                                             "use one of 80",
		ours + "auth-url=http://api.other/":                                          "ReferenceGrant",
		nginx + "auth-url=https://$host/oauth2/auth":                                 "name a Service",
		nginx + "auth-url=http://api&" + nginx + "auth-signin=$request_uri":          "https://$host/oauth2/start",
		nginx + "auth-url=http://api&" + nginx + "auth-signin=https://$hostname/":    "is unknown",
		nginx + "auth-url=http://api&" + nginx + "auth-response-headers=Connection":  "choose another",
		nginx + "auth-url=http://api&" + nginx + "auth-proxy-set-headers=apps/extra": "waive-guards",
	} {
		got := ingressWith(strings.Split(pairs, "&")...)
		wantFinding(t, got, translate.Warning, fix)
		if !admitsNobody(guardOf(got.Spec).Access) || strings.Contains(got.Findings[0].Message, "secret") {
			t.Errorf("%s leaves %+v, and says %v", pairs, guardOf(got.Spec), got.Findings)
		}
	}
	labelled := newIngress("a")
	labelled.Labels = annotate(ours + "max-body-size=1Ki")
	if !admitsNobody(guardOf(translate.Ingress(labelled, newCluster(), defaults).Spec).Access) {
		t.Error("a limit that is set as a label leaves the site open")
	}
	if !admitsNobody(serviceWith("expose=true", ours+"auth-url=http://api").Spec.Forward.Access) {
		t.Error("a Service is served without its authenticator")
	}
	wantFinding(t, ingressWith(ours+"funnel-paths=/hooks", ours+"allow=tag:a"), translate.Warning, "opens nothing")
}

func TestAnAuthenticatorInAnotherNamespaceNeedsAGrant(t *testing.T) {
	c, login := newCluster(), newCluster().services["api"]
	login.Namespace = "auth"
	c.foreign = append(c.foreign, *login)
	ing := newIngress("a", ours+"auth-url=http://api.auth.svc/")
	if got := guardOf(translate.Ingress(ing, c, defaults).Spec); !admitsNobody(got.Access) || got.Authenticators[0].Backend.Addresses != nil {
		t.Errorf("without a grant: %+v", got)
	}
	c.grants = []gatewayv1.ReferenceGrant{{Spec: gatewayv1.ReferenceGrantSpec{
		From: []gatewayv1.ReferenceGrantFrom{{Kind: "Service", Namespace: namespace}}, To: []gatewayv1.ReferenceGrantTo{{Kind: "Service"}},
	}}}
	wantFinding(t, translate.Ingress(ing, c, defaults), translate.Info, "")
}

func TestNarrowKeepsTheStricterOfEachRequestGuard(t *testing.T) {
	const login = ours + "auth-url=http://api/verify"
	all := ingressWith(requestGuards...)
	for name, c := range map[string]struct {
		had, asked []string
		holds      func(towlinev1.Guard) bool
	}{
		"none changes": {requestGuards, requestGuards, func(g towlinev1.Guard) bool { return cmp.Equal(g, guardOf(all.Spec)) }},
		"all are added": {[]string{"funnel=true"}, requestGuards, func(g towlinev1.Guard) bool {
			want := guardOf(all.Spec)
			want.FunnelRate = &towlinev1.DefaultFunnelRate
			return cmp.Equal(g, want)
		}},
		"all are removed": {requestGuards, []string{"funnel=true"}, func(g towlinev1.Guard) bool {
			return admitsNobody(g.Access) && g.Rate != nil && g.MaxBodySize == 1024 && len(g.FunnelPaths.Prefixes) == 2 && len(g.UserHeaders) == 1
		}},
		"rates that cross": {[]string{ours + "rate-limit=5/s"}, []string{ours + "rate-limit=60/m"},
			func(g towlinev1.Guard) bool { return g.Rate.String() == "5/5s" }},
		"other paths": {[]string{ours + "funnel-paths=/a, /b"}, []string{ours + "funnel-paths=/a/x, /bb"},
			func(g towlinev1.Guard) bool { return cmp.Equal(g.FunnelPaths.Prefixes, []string{"/a/x"}) }},
		"a new exception": {[]string{login}, []string{login, ours + "auth-skip-paths=/a"},
			func(g towlinev1.Guard) bool { return g.Access == nil && len(g.Authenticators[0].Skip.Prefixes) == 0 }},
	} {
		got := translate.Narrow(ingressWith(c.had...).Spec, ingressWith(append([]string{"tags=no tag"}, c.asked...)...))
		if !c.holds(guardOf(got)) {
			t.Errorf("%s: %+v", name, guardOf(got))
		}
	}
}

func TestAnOlderProxyAdmitsNobodyUnderARequestGuard(t *testing.T) {
	for _, pair := range requestGuards {
		spec := ingressWith(pair).Spec
		third, second := spec.DeepCopy(), spec.DeepCopy()
		third.HTTP.Site.NewerGuards = nil
		translate.Downgrade(second)
		if !admitsNobody(guardOf(third).Access) || !admitsNobody(guardOf(second).Access) || second.NeededSchema() != towlinev1.SchemaNewerGuards {
			t.Errorf("%s gives version 3 %+v, and version 2 %+v", pair, guardOf(third), guardOf(second))
		}
	}
}

// FuzzRequestGuards checks that any text either guards the site or closes it.
func FuzzRequestGuards(f *testing.F) {
	for _, seed := range []string{"", "5/s", "1.5Mi", "/a, /b", "http://api:80/a?b#c", "https://$host/$", "X-User", "\x1b[2J%s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// A message quotes the text, and checkInvariants takes %! for a faulty format.
		text = "=" + strings.ReplaceAll(strings.ToValidUTF8(text, "?"), "%!", "%?")
		for _, pair := range requestGuards {
			key, _, _ := strings.Cut(pair, "=")
			got := ingressWith(key + text)
			if checkInvariants(t, got); key != ours+"sign-identity" && !guardOf(got.Spec).Protects() {
				t.Errorf("%s%s has no effect", key, text)
			}
		}
		for _, name := range []string{"auth-signin", "auth-response-headers", "auth-skip-paths"} {
			checkInvariants(t, ingressWith(ours+"auth-url=http://api", ours+name+text))
		}
	})
}
