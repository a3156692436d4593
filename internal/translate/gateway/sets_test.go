package gateway_test

import (
	"fmt"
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
