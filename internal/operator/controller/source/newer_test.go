package source

import (
	"testing"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
)

func TestAnOlderProxyIsNeverGivenAnOpenListenerThatMustVerifyClients(t *testing.T) {
	next := towlinev1.ExposureSpec{HTTP: &towlinev1.HTTP{Site: towlinev1.NewSite(
		towlinev1.Listener{Port: 443, Guard: towlinev1.Guard{Clients: &towlinev1.ClientValidation{Authorities: "ca"}}},
		towlinev1.Listener{Port: 444, Guard: towlinev1.Guard{Sources: &towlinev1.Sources{Deny: []string{"192.0.2.0/24"}}}},
	)}}
	for schema, enforcesSources := range map[int]bool{0: false, towlinev1.SchemaGuards: true} {
		stored := fit(*next.DeepCopy(), &towlinev1.Exposure{}, state.Replicas{{Report: wire.Report{PodUID: "a", Schema: schema}}}).HTTP
		if stored.Site != nil {
			stored.Site.NewerGuards = nil // It does not know the field.
		}
		if listeners := stored.Listeners(); listeners[0].Access == nil || (listeners[1].Access == nil) != enforcesSources {
			t.Errorf("a proxy of schema %d reads %+v", schema, listeners)
		}
	}
}
