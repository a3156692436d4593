package stored

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/l7"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/test/must"
)

func TestExposuresLoseNoField(t *testing.T) {
	var all []*towlinev1.Exposure
	for _, name := range Names(t, "exposure-*") {
		e := Read[towlinev1.Exposure](t, name)
		all = append(all, e)
		encoded, err := json.Marshal(e)
		must.Succeed(t, err)
		var written map[string]any
		must.Succeed(t, json.Unmarshal(encoded, &written))
		if diff := cmp.Diff(*Read[map[string]any](t, name), written); diff != "" {
			t.Errorf("%s, -fixture +written again:\n%s", name, diff)
		}
	}
	checkEveryFieldIsSet(t, all...)
}

func TestExposuresMeanWhatTheyDid(t *testing.T) {
	proxy := l7.New(l7.Options{})
	defer func() { must.Succeed(t, proxy.Shutdown(t.Context())) }()
	for name, want := range map[string]string{
		"1/exposure-routes":          "ready; TCP [443 80], UDP [], Secrets [shop/shop-tls]",
		"1/exposure-funnel":          "ready; TCP [443 80], UDP [], Secrets []",
		"1/exposure-apiserver":       "not ready; TCP [443], UDP [], Secrets []",
		"1/exposure-forward":         "not ready",
		"1/exposure-egress":          "ready; health at ts-db.tailscale.svc.cluster.local:9002",
		"1/exposure-egress-name":     "not ready",
		"1/exposure-router":          "ready",
		"1/exposure-app-connector":   "ready",
		"3/exposure-balanced-site":   "ready; TCP [443], UDP [], Secrets []",
		"3/exposure-guarded-forward": "ready",
		"3/exposure-guarded-site":    "ready; TCP [443], UDP [], Secrets []",
		"3/exposure-local-forward":   "ready",
		"3/exposure-local-site":      "ready; TCP [443], UDP [], Secrets []",
		"4/exposure-issuer":          "ready; TCP [443], UDP [], Secrets []",
		"3/exposure-retried-site":    "not ready; TCP [443], UDP [], Secrets []",
		"3/exposure-site":            "ready; TCP [443 80], UDP [], Secrets [shop/shop-tls]",
		"3/exposure-sticky-forward":  "ready",
		"4/exposure-mutual-site":     "ready; TCP [443], UDP [], Secrets [shop/portal-client]",
		"4/exposure-wide-egress":     "ready; health at towline-egress.tailscale.svc.cluster.local:9002; assignment {towline-egress }",
		"4/exposure-signing-site":    "ready; TCP [443], UDP [], Secrets []",
		"2/exposure-listeners":       "ready; TCP [8443 8080 636 993 5432], UDP [53], Secrets [vault/wildcard]; assignment {towline-pool-1 r1}",
	} {
		e, got := Read[towlinev1.Exposure](t, name), "ready"
		if !e.Ready() {
			got = "not ready"
		}
		if spec := e.Spec.HTTP; spec != nil {
			got += fmt.Sprintf("; TCP %v, UDP %v, Secrets %v", spec.Ports(corev1.ProtocolTCP),
				spec.Ports(corev1.ProtocolUDP), spec.Secrets(e.Spec.Source.Namespace))
			site := proxy.NewSite(name, nil)
			must.Succeed(t, site.Update(*spec))
		}
		if address := wire.EgressHealthAddress(e); address != "" {
			got += "; health at " + address
		}
		if assignment := wire.AssignmentOf(e); assignment.Pod != "" {
			got += fmt.Sprint("; assignment ", assignment)
		}
		if got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestRoutesOfVersion1MigrateToListeners(t *testing.T) {
	got := Read[towlinev1.Exposure](t, "1/exposure-routes").Spec.HTTP
	got.Migrate()
	api := towlinev1.Rule{Hosts: []string{"shop.example.ts.net"}, Match: towlinev1.Match{Path: "/api", PathType: towlinev1.PathExact}}
	web := towlinev1.Rule{Match: towlinev1.Match{Path: "/"}}
	secure, plain := []towlinev1.Rule{api, web}, []towlinev1.Rule{api, web}
	for i, backend := range []string{"b1", "b2"} {
		secure[i].Targets = []towlinev1.Target{{Weight: 1, BackendName: backend}}
		plain[i].Filters.Redirect = &towlinev1.Redirect{Status: 301, Scheme: "https"}
	}
	want := &towlinev1.HTTP{TLSSecrets: []string{"shop-tls"}, Site: &towlinev1.Site{
		Listeners: []towlinev1.Listener{
			{Protocol: towlinev1.ListenHTTPS, Port: 443, Rules: secure}, {Protocol: towlinev1.ListenHTTP, Port: 80, Rules: plain},
		},
		Backends: map[string]towlinev1.Backend{
			"b1": {Service: "api", Port: 443, Addresses: []string{"[fd00::5]:443"}, Protocol: towlinev1.BackendHTTPS, Down: true},
			"b2": {Service: "web", Port: 80, Addresses: []string{"10.96.0.5:80"}},
		},
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestListenersOfVersion2MigrateAndComeBackWhole(t *testing.T) {
	stored := Read[towlinev1.Exposure](t, "2/exposure-listeners").Spec
	spec := stored.DeepCopy()
	spec.HTTP.Migrate()
	if diff := cmp.Diff(stored.HTTP.Routing.Listeners, spec.HTTP.Listeners()); diff != "" || spec.HTTP.Routing != nil {
		t.Errorf("-stored +migrated:\n%s\nrouting is %v", diff, spec.HTTP.Routing)
	}
	translate.Downgrade(spec)
	if diff := cmp.Diff(stored.HTTP.Routing.Listeners, spec.HTTP.Routing.Listeners); diff != "" || spec.NeededSchema() != 0 {
		t.Errorf("-stored +written for a proxy of version 2:\n%s\nit needs schema %d", diff, spec.NeededSchema())
	}
}
