package translate_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/names"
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

// oneService is a cluster in which every name leads to one Service.
type oneService struct {
	translate.Cluster
	svc *corev1.Service
}

func (c oneService) Service(_, _ string) *corev1.Service { return c.svc }

func TestFollowLeadsToNoNewExternalName(t *testing.T) {
	web := []towlinev1.ForwardPort{{Protocol: corev1.ProtocolTCP, Port: 80}}
	for name, c := range map[string]struct {
		before, asked string
		ports         []towlinev1.ForwardPort
		want          []string
	}{
		"a cluster IP that became a name":     {"10.96.9.9", "db.other.svc", web, nil},
		"a cluster IP given as the name":      {"10.96.9.9", "10.96.9.9", web, nil},
		"a name that was changed":             {"db.example.com", "db.other.svc", nil, []string{"db.example.com"}},
		"a name that stayed":                  {"db.example.com", "db.example.com", nil, []string{"db.example.com"}},
		"an address that was always the name": {"192.0.2.1", "192.0.2.1", nil, []string{"192.0.2.1"}},
	} {
		spec := &towlinev1.ExposureSpec{Device: &towlinev1.Device{}, Forward: &towlinev1.Forward{Hosts: []string{c.before}, Ports: c.ports}}
		cluster := oneService{svc: &corev1.Service{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: c.asked}}}
		for pass := range 2 {
			if translate.Follow(spec, cluster); !slices.Equal(spec.Forward.Hosts, c.want) || spec.Forward.Down != (c.want == nil) {
				t.Errorf("%s, pass %d: got %+v, want hosts %q", name, pass+1, spec.Forward, c.want)
			}
		}
	}
}

func TestShutKeepsOnlyTheWaysInThatAreStillAsked(t *testing.T) {
	for _, c := range []struct {
		open  bool
		asked string
		want  bool
	}{{true, "true", true}, {true, "", false}, {false, "true", false}} {
		site := &towlinev1.HTTP{Funnel: c.open, OnPodIP: c.open}
		obj := &metav1.ObjectMeta{Annotations: map[string]string{names.AnnotationFunnel: c.asked, names.AnnotationClusterTraffic: c.asked}}
		if translate.Shut(&towlinev1.ExposureSpec{HTTP: site}, obj); site.Funnel != c.want || site.OnPodIP != c.want {
			t.Errorf("%+v: got %+v", c, site)
		}
	}
}
