package translate_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
)

func onlyBackend(spec *towlinev1.ExposureSpec) towlinev1.Backend {
	return slices.Collect(spec.HTTP.Backends())[0]
}

func TestAChangedBackendAnswers503UntilItIsAskedForAgain(t *testing.T) {
	c := newCluster()
	to := func(service string, pairs ...string) translate.Result {
		ing := newIngress("a", pairs...)
		ing.Spec.DefaultBackend = new(backendTo(service))
		return translate.Ingress(ing, c, defaults)
	}
	spec := translate.Narrow(to("web").Spec, to("oauth2-proxi"))
	if got := onlyBackend(spec); len(got.Addresses) > 0 {
		t.Errorf("with a misspelt backend, the path leads to %+v", got)
	}
	if got := onlyBackend(translate.Narrow(spec, to("web", "tags=bad"))); !slices.Equal(got.Addresses, []string{"10.96.0.1:80"}) {
		t.Errorf("asked for again, the path leads to %+v", got)
	}
}

func TestAnInvalidIngressFollowsAServiceThatIsMadeAgain(t *testing.T) {
	c, invalid := newCluster(), newIngress("a", "tags=bad")
	spec := translate.Ingress(newIngress("a"), c, defaults).Spec
	delete(c.services, "web")
	if spec = translate.Narrow(spec, translate.Ingress(invalid, c, defaults)); len(onlyBackend(spec).Addresses) > 0 {
		t.Errorf("a deleted Service leaves %+v", onlyBackend(spec))
	}
	svc := newService("web", nil)
	svc.Spec.ClusterIP = "10.96.5.5"
	c.addReady(svc)
	if got := onlyBackend(translate.Narrow(spec, translate.Ingress(invalid, c, defaults))); !slices.Equal(got.Addresses,
		[]string{"10.96.5.5:80"}) {
		t.Errorf("the new Service gives %+v", got)
	}
}

func TestAMistakeAloneLeavesTheExposureAsItIs(t *testing.T) {
	for _, pair := range []string{"http-redirect=true", "towline.dev/allow=tag:a"} {
		had := translate.Ingress(newIngress("a", pair), newCluster(), defaults).Spec
		if diff := cmp.Diff(had,
			translate.Narrow(had, translate.Ingress(newIngress("a", pair, "tags=bad"), newCluster(), defaults))); diff != "" {
			t.Errorf("with %s:\n%s", pair, diff)
		}
	}
}

func TestARemovedDomainLosesItsClaimAndCertificate(t *testing.T) {
	site := func(tags string, tls ...string) translate.Result {
		return translate.Ingress(withDomains(newIngress("a", "tags="+tags), tls, rule("", "/=web")), newCluster(), defaults)
	}
	had := site("tag:a", "a=a.example.com", "b=b.example.com").Spec
	got := translate.Narrow(had, site("bad", "a=a.example.com")).HTTP
	if !slices.Equal(got.Domains, []string{"a.example.com"}) || len(got.Secrets(namespace)) != 1 ||
		len(listenerOf(got.Listeners(), 443, "b.example.com").Rules) > 0 {
		t.Errorf("without the second domain, the site is %+v", got)
	}
	if got := translate.Narrow(had, site("bad", "x=a.example.com", "y=b.example.com")).HTTP; !slices.Equal(got.TLSSecrets,
		[]string{"a", "b"}) {
		t.Errorf("with other Secrets named, the domains have %q", got.TLSSecrets)
	}
}

func TestNarrowKeepsTheTagsThatAreStillAsked(t *testing.T) {
	had := serviceWith("expose=true", "tags=tag:a,tag:b").Spec
	for asked, want := range map[string][]string{"tag:b,tag:c": {"tag:b"}, "tag:c": {"tag:a", "tag:b"}, "bad": {"tag:a", "tag:b"}} {
		if got := translate.Narrow(had, serviceWith("expose=true", "hostname=-", "tags="+asked)).Device.Tags; !slices.Equal(got, want) {
			t.Errorf("with %s, the tags are %q", asked, got)
		}
	}
}

func TestASecondTargetLeavesTheFirst(t *testing.T) {
	had := serviceWith("tailnet-fqdn=db.example-net.ts.net").Spec
	if got := translate.Narrow(had, serviceWith("tailnet-fqdn=db.example-net.ts.net", "tailnet-ip=100.64.0.1")); !cmp.Equal(had, got) {
		t.Errorf("the egress is %+v", got.Egress)
	}
}

func TestNarrowClosesAPortThatIsPinnedElsewhere(t *testing.T) {
	egress := func(pin string) translate.Result {
		svc := newService("db", annotate("tailnet-ip=100.64.0.1", "proxy-group=out", "towline.dev/pod-ports=80="+pin))
		svc.Spec.Type = corev1.ServiceTypeExternalName
		return translate.Service(svc, newCluster(), defaults)
	}
	if got := translate.Narrow(egress("2001").Spec, egress("2002")).Egress; len(got.Ports) > 0 {
		t.Errorf("the egress is %+v", got)
	}
}

func TestAnInvalidConnectorWithNoReplicaRoutesNothing(t *testing.T) {
	had := connectorWith(tsv1.ConnectorSpec{ExitNode: true}).Spec
	now := connectorWith(tsv1.ConnectorSpec{ExitNode: true, Replicas: new(int32(0)), Tags: []string{"bad"}})
	if open := waysOf(translate.Narrow(had, now)); len(open) > 0 {
		t.Errorf("it leaves %v", open)
	}
}

func TestNarrowServesTheAPIOnlyInTheModeThatIsAsked(t *testing.T) {
	group := func(mode tsv1.APIServerProxyMode, annotations map[string]string) translate.Result {
		return translate.APIServer(&tsv1.ProxyGroup{
			ObjectMeta: metav1.ObjectMeta{Name: "api", Annotations: annotations},
			Spec:       tsv1.ProxyGroupSpec{Type: tsv1.ProxyGroupTypeKubeAPIServer, KubeAPIServer: &tsv1.KubeAPIServerConfig{Mode: mode}},
		}, defaults)
	}
	had := group("", nil).Spec
	for name, c := range map[string]struct {
		now  translate.Result
		want towlinev1.APIServerMode
	}{
		"the same":    {group("", nil), towlinev1.APIServerImpersonate},
		"noauth":      {group(tsv1.APIServerProxyModeNoAuth, nil), ""},
		"with a rule": {group("", map[string]string{names.AnnotationAllow: "tag:a"}), ""},
	} {
		if got := translate.Narrow(had, c.now).HTTP.APIServer; got != c.want {
			t.Errorf("%s: the mode is %q", name, got)
		}
	}
}

func TestAGatewayKeepsTheListenersThatItHadWithTheirPresentRoutes(t *testing.T) {
	listener := func(port int32, host, route string, tags ...string) towlinev1.Listener {
		l := towlinev1.Listener{Protocol: towlinev1.ListenHTTP, Port: port, Host: host}
		if route != "" {
			l.Rules = []towlinev1.Rule{{Name: route}}
		}
		if tags != nil || route == "" {
			l.Access = &towlinev1.Access{Tags: tags}
		}
		return l
	}
	gateway := func(listeners ...towlinev1.Listener) translate.Result {
		return translate.Gateway(&metav1.ObjectMeta{Namespace: namespace, Name: "a"}, listeners, nil, newCluster(), defaults)
	}
	spec := gateway(listener(80, "", "old", "tag:a", "tag:b"), listener(80, "y.example.com", "old"), listener(81, "", "old")).Spec
	now := gateway(listener(80, "", "new", "tag:b", "tag:c"), listener(80, "x.example.com", "new"), listener(82, "", "new"))
	spec = translate.Narrow(translate.Narrow(spec, now), now)
	got := spec.HTTP.Listeners()
	if len(got) != 3 || !admitsNobody(got[1].Access) || !admitsNobody(got[2].Access) ||
		cmp.Diff(listener(80, "", "new", "tag:b"), got[0]) != "" {
		t.Errorf("the listeners are %+v", got)
	}
}

func TestDowngradeClosesWhatAnOlderProxyWouldLeaveOpen(t *testing.T) {
	const ranges = "nginx.ingress.kubernetes.io/whitelist-source-range=100.64.0.0/10"
	for _, spec := range []*towlinev1.ExposureSpec{
		serviceWith("expose=true", "towline.dev/allow=tag:a").Spec, translate.Ingress(newIngress("a", ranges), newCluster(), defaults).Spec,
	} {
		if len(waysOf(spec)) == 0 || spec.NeededSchema() != towlinev1.SchemaGuards || translate.Downgraded(spec) {
			t.Fatalf("%s is %+v", spec.Source, spec)
		}
		if translate.Downgrade(spec); spec.NeededSchema() != towlinev1.SchemaGuards || !translate.Downgraded(spec) {
			t.Errorf("%s has lost its guard", spec.Source)
		}
		if spec.Forward != nil {
			spec.Forward.Guard = towlinev1.Guard{}
		} else {
			spec.HTTP.Routing.Listeners[0].Sources = nil
		}
		if open := waysOf(spec); len(open) > 0 {
			t.Errorf("a proxy that ignores the guard of %s serves %v", spec.Source, open)
		}
	}
}

func BenchmarkNarrowAThousandPaths(b *testing.B) {
	var paths []string
	for i := range 1000 {
		paths = append(paths, fmt.Sprintf("/app/%d=web", i))
	}
	result := translate.Ingress(withDomains(newIngress("a"), nil, rule("", paths...)), newCluster(), defaults)
	for b.Loop() {
		translate.Narrow(result.Spec, result)
	}
}
