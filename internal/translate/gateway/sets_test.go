package gateway_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/translate/gateway"
)

const openGateway = "{kind: Gateway, metadata: {name: gw}, spec: {gatewayClassName: tailscale, " +
	"allowedListeners: {namespaces: {from: All}}, listeners: [{name: web, protocol: HTTP, port: 80}]}}"

func TestListenerSetsCannotOutgrowTheExposure(t *testing.T) {
	documents := []string{openGateway}
	for i := range 40 {
		var listeners []string
		for j := range 64 {
			listeners = append(listeners, fmt.Sprintf("{name: l%d, protocol: HTTP, port: 80, hostname: h%d-%d.example.com}", j, i, j))
		}
		documents = append(documents,
			fmt.Sprintf("{kind: ListenerSet, metadata: {name: s%d}, spec: {parentRef: {name: gw}, listeners: [%s]}}",
				i, strings.Join(listeners, ",")))
	}
	got := load(t, strings.Join(documents, "\n---\n")).translate()
	oldest, newest := got.SetAccepted(got.Sets[0]), got.SetAccepted(got.Sets[39])
	attached := int(*got.Status(serving).AttachedListenerSets)
	if oldest.Reason != "Accepted" || newest.Reason != "TooManyListeners" || len(got.Spec.HTTP.StoredListeners()) != 1+64*attached {
		t.Errorf("%d are attached: the oldest has %+v, the newest %+v", attached, oldest, newest)
	}
}

func TestAListenerSetFollowsItsGateway(t *testing.T) {
	const set = "\n---\n{kind: ListenerSet, metadata: {name: s}, " +
		"spec: {parentRef: {name: gw}, listeners: [{name: a, protocol: HTTP, port: 81}]}}"
	for want, tc := range map[string]struct {
		gateway  string
		standing gateway.Standing
	}{
		"Programmed":        {openGateway, serving},
		"Pending":           {openGateway, gateway.Standing{}},
		"NotAllowed":        {plainGateway, serving},
		"ParentNotAccepted": {strings.Replace(openGateway, "spec: {", "spec: {addresses: [{type: Hostname, value: a}], ", 1), serving},
	} {
		got := load(t, tc.gateway+set).translate()
		if programmed := meta.FindStatusCondition(got.SetStatus(got.Sets[0], tc.standing).Conditions, "Programmed"); programmed.Reason != want {
			t.Errorf("got %+v, want %s", programmed, want)
		}
	}
}

func TestAnInvalidGatewayTrustsOnlyWhatItDidAndStillDoes(t *testing.T) {
	const a, b = "a\n-----END CERTIFICATE-----\n", "b\n-----END CERTIFICATE-----\n"
	type clients = towlinev1.ClientValidation
	site := func(rule *clients) *towlinev1.ExposureSpec {
		return &towlinev1.ExposureSpec{Source: towlinev1.Source{Kind: towlinev1.SourceGateway}, HTTP: &towlinev1.HTTP{
			Site: towlinev1.NewSite(towlinev1.Listener{Protocol: towlinev1.ListenHTTPS, Port: 443, Guard: towlinev1.Guard{Clients: rule}}),
		}}
	}
	for _, tc := range []struct{ had, asked, want *clients }{
		{nil, &clients{Authorities: a}, &clients{Authorities: a}},
		{&clients{Authorities: a}, nil, &clients{Authorities: a}},
		{&clients{Authorities: a}, &clients{Authorities: b, Optional: true}, &clients{Authorities: a}},
		{&clients{Authorities: a + b}, &clients{Authorities: b}, &clients{Authorities: b}},
		{&clients{Authorities: a}, &clients{Authorities: b}, &clients{}},
	} {
		narrowed := translate.Narrow(site(tc.had), translate.Result{Form: translate.FormGateway, Asked: site(tc.asked)})
		if diff := cmp.Diff(tc.want, narrowed.HTTP.Listeners()[0].Clients); diff != "" {
			t.Errorf("from %+v to %+v: %s", tc.had, tc.asked, diff)
		}
		if translate.Downgrade(narrowed); narrowed.HTTP.Listeners()[0].Access == nil || narrowed.NeededSchema() != towlinev1.SchemaNewerGuards {
			t.Errorf("a proxy of version 2 is given %+v", narrowed.HTTP.Listeners())
		}
	}
}

func sharedGateway(metadata, listeners string) string {
	return "{kind: Gateway, metadata: {name: gw, " + metadata + "}, spec: {gatewayClassName: tailscale, " +
		"allowedListeners: {namespaces: {from: All}}, listeners: [" + listeners + "]}}"
}

func setWith(metadata, listeners string) string {
	return "{kind: ListenerSet, metadata: {" + metadata + "}, spec: {parentRef: {name: gw, namespace: apps}, listeners: [" + listeners + "]}}"
}

func TestADeniedTenantCannotUseTheTailnetCertificate(t *testing.T) {
	for _, tc := range []struct {
		namespace, rest string
		served          bool
	}{
		{"blog", "protocol: HTTPS", false},
		{"blog", "protocol: TLS, tls: {mode: Terminate}", false},
		{"blog", "protocol: HTTPS, tls: {certificateRefs: [{name: tls}]}", true},
		{namespace, "protocol: HTTPS", true},
	} {
		got := load(t, sharedGateway("", "{name: own, protocol: HTTPS, port: 443}")+"\n---\n"+
			setWith("name: s, namespace: "+tc.namespace, "{name: a, port: 443, hostname: apps-gw-gateway.example.ts.net, "+tc.rest+"}")).translate()
		listeners, accepted := got.Asked.HTTP.Listeners(), got.SetAccepted(got.Sets[0])
		if (len(listeners) == 2) != tc.served || (accepted.Reason == "Accepted") != tc.served {
			t.Errorf("with %+v, the set has %+v, and the listeners are %+v", tc, accepted, listeners)
		}
	}
}

func TestAGuardedSetOverTheLimitKeepsItsHosts(t *testing.T) {
	documents := []string{openGateway, openRoute}
	for i := range 40 {
		var listeners []string
		for j := range 64 {
			listeners = append(listeners, fmt.Sprintf("{name: l%d, protocol: HTTP, port: 80, hostname: h%d-%d.example.com}", j, i, j))
		}
		documents = append(documents, setWith(fmt.Sprintf("name: s%d, %s", i, guarded), strings.Join(listeners, ",")),
			fmt.Sprintf("{kind: HTTPRoute, metadata: {name: r%[1]d}, spec: {parentRefs: [{kind: ListenerSet, name: s%[1]d}], "+
				"rules: [{%s}]}}", i, toWeb))
	}
	got := load(t, strings.Join(documents, "\n---\n")).translate()
	attached := int(*got.Status(serving).AttachedListenerSets)
	kept := got.Asked.HTTP.Listeners()[1+64*attached:]
	if len(kept) != 256 || kept[0].Host != fmt.Sprintf("h%d-0.example.com", attached) || len(kept[0].Rules) > 0 {
		t.Errorf("after %d sets, %d hosts are kept from the open route, the first by %+v", attached, len(kept), kept[:min(1, len(kept))])
	}
	if set := got.SetAccepted(got.Sets[attached]); set.Reason != "TooManyListeners" {
		t.Errorf("the first set over the limit has %+v", set)
	}
	if route := got.Routes[1+attached].Parents[0].Conditions; !meta.IsStatusConditionFalse(route, "Accepted") {
		t.Errorf("its route has %+v", route)
	}
}

func TestASetTakesTheRedirectOnlyFromItsHosts(t *testing.T) {
	gw := sharedGateway("annotations: {tailscale.com/http-redirect: 'true'}",
		"{name: a, protocol: HTTPS, port: 443, hostname: a.example.com}, {name: b, protocol: HTTPS, port: 443, hostname: b.example.org}")
	for listener, want := range map[string]string{
		"protocol: HTTP, hostname: c.example.com":   "ab",
		"protocol: HTTP, hostname: a.example.com":   "b",
		"protocol: HTTP, hostname: '*.example.org'": "a",
		"protocol: HTTP": "",
		"protocol: TCP":  "",
		"protocol: UDP":  "ab",
	} {
		got := load(t, gw+"\n---\n"+setWith("name: s", "{name: s, port: 80, "+listener+"}")).translate()
		var redirected string
		for _, l := range got.Asked.HTTP.Listeners() {
			if len(l.Rules) > 0 && l.Rules[0].Filters.Redirect != nil {
				redirected += l.Name
			}
		}
		warned := slices.ContainsFunc(got.Findings, func(f translate.Finding) bool { return f.Reason == translate.ReasonIgnoredAnnotation })
		if redirected != want || warned != (want == "") {
			t.Errorf("with %s, the listeners %q have a redirect, want %q; the findings are %+v", listener, redirected, want, got.Findings)
		}
	}
}
