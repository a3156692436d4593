package serve

import (
	"fmt"
	"testing"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

func TestARouteForTheShortNameTakesTheFullOne(t *testing.T) {
	const fqdn = "board-1.example.ts.net"
	hosts := func(site *towlinev1.HTTP) (all []string) {
		for _, rule := range site.Listeners()[0].Rules {
			all = append(all, fmt.Sprint(rule.Hosts))
		}
		return all
	}
	for _, spec := range []towlinev1.ExposureSpec{
		{Shared: &towlinev1.Shared{Hostname: "board"}}, {Device: &towlinev1.Device{Hostnames: []string{"board"}}},
	} {
		spec.Source.Kind = towlinev1.SourceGateway
		spec.HTTP = &towlinev1.HTTP{Site: towlinev1.NewSite(towlinev1.Listener{Rules: []towlinev1.Rule{
			{Hosts: []string{"board"}}, {Hosts: []string{"board", fqdn}}, {Hosts: []string{"other"}}, {},
		}})}
		if got := fmt.Sprint(hosts(withOwnName(&spec, fqdn))); got != "[[board "+fqdn+"] [board "+fqdn+"] [other] []]" {
			t.Errorf("the rules have the hosts %s", got)
		}
		if got := hosts(withOwnName(&spec, ""))[0]; got != "[board]" {
			t.Errorf("without a name, the first rule has the hosts %s", got)
		}
		spec.HTTP.Site = towlinev1.NewSite(towlinev1.Listener{Rules: []towlinev1.Rule{
			{Hosts: []string{"board"}}, {Guard: towlinev1.Guard{Access: &towlinev1.Access{Tags: []string{"tag:ops"}}}},
		}})
		if got := hosts(withOwnName(&spec, fqdn))[0]; got != "[board]" {
			t.Errorf("beside a guarded rule for every host, an open one has the hosts %s", got)
		}
	}
}
