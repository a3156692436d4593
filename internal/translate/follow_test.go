package translate_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
)

func TestFollowTracksAndDropsBackendAddresses(t *testing.T) {
	routes := func(backends ...towlinev1.Backend) *towlinev1.HTTP {
		site := &towlinev1.HTTP{}
		for _, backend := range backends {
			site.Routes = append(site.Routes, towlinev1.Route{Path: "/", Backend: backend})
		}
		return site
	}
	old := []string{"10.96.9.9:80"}
	spec := &towlinev1.ExposureSpec{Source: towlinev1.Source{Namespace: namespace}, HTTP: routes(
		towlinev1.Backend{Service: "web", Port: 80, Addresses: old, Protocol: towlinev1.BackendHTTPS, Down: true},
		towlinev1.Backend{Service: "deleted", Port: 80, Addresses: old},
		towlinev1.Backend{Service: "api", Down: true},
	)}
	translate.Follow(spec, newCluster())
	want := routes(
		towlinev1.Backend{Service: "web", Port: 80, Addresses: []string{"10.96.0.1:80"}, Protocol: towlinev1.BackendHTTPS},
		towlinev1.Backend{Service: "deleted", Port: 80, Down: true},
		towlinev1.Backend{Service: "api", Down: true},
	)
	if diff := cmp.Diff(want, spec.HTTP); diff != "" {
		t.Error(diff)
	}
}

func TestFollowOpensNoNewPort(t *testing.T) {
	spec := &towlinev1.ExposureSpec{
		Source:  towlinev1.Source{Namespace: namespace, Name: "web"},
		Shared:  &towlinev1.Shared{},
		Forward: &towlinev1.Forward{Ports: []towlinev1.ForwardPort{{Protocol: corev1.ProtocolTCP, Port: 81, Addresses: []string{"10.96.9.9:81"}}}},
	}
	translate.Follow(spec, newCluster())
	want := &towlinev1.Forward{Ports: []towlinev1.ForwardPort{{Protocol: corev1.ProtocolTCP, Port: 81}}}
	if diff := cmp.Diff(want, spec.Forward); diff != "" {
		t.Error(diff)
	}
}
