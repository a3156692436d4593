package translate_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
)

const nginx = "nginx.ingress.kubernetes.io/"

var nobody = towlinev1.Guard{Access: &towlinev1.Access{}}

func allowing(ranges ...string) towlinev1.Guard {
	return towlinev1.Guard{Sources: &towlinev1.Sources{Allow: ranges}}
}

func TestAServiceHasTheGuardsThatWereWritten(t *testing.T) {
	const legacy = corev1.AnnotationLoadBalancerSourceRangesKey + "="
	for name, c := range map[string]struct {
		pairs, ranges []string
		want          towlinev1.Guard
	}{
		"none": {},
		"allow": {pairs: []string{"towline.dev/allow=tag:a, 100.64.0.7 fd7a:115c:a1e0::/64"}, want: towlinev1.Guard{
			Access: &towlinev1.Access{Tags: []string{"tag:a"}, Ranges: []string{"100.64.0.7/32", "fd7a:115c:a1e0::/64"}},
		}},
		"a misspelt rule":     {pairs: []string{"towline.dev/alow=tag:a"}, want: nobody},
		"a rule for paths":    {pairs: []string{"towline.dev/allow-paths=/: tag:a"}, want: nobody},
		"source ranges":       {ranges: []string{" 100.64.8.1/24 ", "10.0.0.0/8"}, want: allowing("100.64.8.0/24", "10.0.0.0/8")},
		"their annotation":    {pairs: []string{legacy + "100.64.8.0/24, 10.0.0.0/8"}, want: allowing("100.64.8.0/24", "10.0.0.0/8")},
		"the field beats it":  {pairs: []string{legacy + "0.0.0.0/0"}, ranges: []string{"100.64.8.0/24"}, want: allowing("100.64.8.0/24")},
		"an unreadable range": {pairs: []string{legacy + "100.64.8.0/24;10.0.0.0/8"}, want: nobody},
		"every address":       {ranges: []string{"0.0.0.0/0"}},
		"waived ranges":       {pairs: []string{"towline.dev/waive-guards=spec.loadBalancerSourceRanges"}, ranges: []string{"203.0.113.0/24"}},
	} {
		for _, form := range []string{"hostname=db", "proxy-group=in"} {
			cluster, svc := newCluster(), newService("db", annotate(append(c.pairs, "expose=true", form)...))
			svc.Spec.LoadBalancerSourceRanges = c.ranges
			got := translate.Service(cluster.addReady(svc), cluster, defaults)
			checkInvariants(t, got)
			if diff := cmp.Diff(c.want, got.Spec.Forward.Guard); diff != "" {
				t.Errorf("%s, with %s (-want +got):\n%s", name, form, diff)
			}
		}
	}
	wantFinding(t, serviceWith("expose=true", legacy+"203.0.113.0/24"), translate.Warning, "no tailnet device has such an address")
}

func TestAnotherControllersGuardIsEnforcedOrAdmitsNobody(t *testing.T) {
	const login, waiver = "haproxy-ingress.github.io/auth-url=http://login/verify", "towline.dev/waive-guards="
	office := allowing("100.64.8.0/24")
	for pairs, want := range map[string]towlinev1.Guard{
		nginx + "whitelist-source-range=100.64.8.0/24":                                                   office,
		corev1.AnnotationLoadBalancerSourceRangesKey + "=100.64.8.0/24":                                  office,
		"haproxy.org/allow-list=100.64.8.9/24":                                                           office,
		"alb.ingress.kubernetes.io/inbound-cidrs=100.64.8.0/24":                                          office,
		nginx + "allowlist-source-range=100.64.0.0/16&" + nginx + "whitelist-source-range=100.64.8.0/24": office,

		nginx + "denylist-source-range=100.64.8.7": {Sources: &towlinev1.Sources{Deny: []string{"100.64.8.7/32"}}},
		login + "&" + nginx +
			"whitelist-source-range=100.64.8.0/24": {Access: nobody.Access, Sources: office.Sources},
		login + "&" + nginx + "whitelist-source-range=100.64.8.0/24&" + waiver + "haproxy-ingress.github.io/auth-url": office,
		login + "&" + nginx + "auth-type=basic&" + waiver + "haproxy-ingress.github.io/auth-url":                      nobody,
		login + "&" + waiver + "true":                                                                           nobody,
		login + "&towline.dev/allow=tag:a":                                                                      nobody,
		nginx + "whitelist-source-range=office":                                                                 nobody,
		nginx + "whitelist-source-range=" + strings.Repeat("10.0.0.1,", 2000):                                   nobody,
		nginx + "auth-tls-secret=apps/ca":                                                                       nobody,
		nginx + "server-snippet=location /admin { deny all; }":                                                  nobody,
		"traefik.ingress.kubernetes.io/router.middlewares=apps-login@kubernetescrd":                             nobody,
		"konghq.com/plugins=key-auth":                                                                           nobody,
		"ingress.pomerium.io/allowed_domains=[example.com]":                                                     nobody,
		"alb.ingress.kubernetes.io/auth-type=none&" + nginx + "enable-global-auth=false&" + nginx + "auth-url=": {},
		nginx + "auth-signin=http://login&example.com/auth-url=x":                                               {},
	} {
		ing := newIngress("a", strings.Split(pairs, "&")...)
		result := translate.Ingress(ing, newCluster(), defaults)
		checkInvariants(t, result)
		var got towlinev1.Guard
		for _, l := range result.Spec.HTTP.Listeners() {
			got = l.Guard
		}
		onRoute, _ := translate.ParseGuard(ing)
		if diff := cmp.Diff(want, got) + cmp.Diff(want, onRoute); diff != "" {
			t.Errorf("%.200s (-want +got):\n%s", pairs, diff)
		}
	}
	wantFinding(t, translate.Ingress(newIngress("a", login), newCluster(), defaults), translate.Warning, names.AnnotationWaiveGuards)
}

func TestAnotherControllersSettingNamesItsEquivalent(t *testing.T) {
	for pair, advice := range map[string]string{
		nginx + "rewrite-target=/":      "URLRewrite",
		nginx + "backend-protocol=GRPC": "appProtocol",
		nginx + "force-ssl-redirect=1":  names.AnnotationHTTPRedirect,
		nginx + "ssl-passthrough=true":  "TLSRoute",
		nginx + "canary=true":           "weights",
		nginx + "limit-rps=5":           names.AnnotationRateLimit,
		nginx + "http2-push-preload=1":  "no equivalent",
		"konghq.com/strip-path=true":    "URLRewrite",
	} {
		wantFinding(t, translate.Ingress(newIngress("a", pair), newCluster(), defaults), translate.Warning, advice)
	}
}

func TestARuleThatNothingCanEnforceClosesTheObject(t *testing.T) {
	const allow = "towline.dev/allow=tag:a"
	guarded := newCluster()
	guarded.groups["in"].Annotations = annotate(allow)
	connector := func(pairs ...string) translate.Result {
		return translate.Connector(&tsv1.Connector{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: annotate(pairs...)},
			Spec: tsv1.ConnectorSpec{ExitNode: true}}, defaults)
	}
	for name, c := range map[string]struct{ before, now translate.Result }{
		"egress":    {serviceWith("tailnet-ip=100.64.0.1"), serviceWith("tailnet-ip=100.64.0.1", allow)},
		"Connector": {connector(), connector(allow)},
		"ProxyGroup": {
			translate.Ingress(newIngress("a", "proxy-group=in"), newCluster(), defaults),
			translate.Ingress(newIngress("a", "proxy-group=in"), guarded, defaults),
		},
	} {
		wantFinding(t, c.now, translate.Error, "cannot enforce")
		if open := waysOf(translate.Narrow(c.before.Spec, c.now)); len(open) > 0 || len(waysOf(c.before.Spec)) == 0 {
			t.Errorf("%s leaves %v", name, open)
		}
	}
}
