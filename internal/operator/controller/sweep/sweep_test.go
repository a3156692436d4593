package sweep

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// onePlane is a tailnet with a laptop, and a shared address that lists us.
type onePlane struct {
	tailnet.ControlPlane
	failure  error
	released bool
}

func (p *onePlane) Devices(context.Context) ([]tailnet.Device, error) {
	return []tailnet.Device{{ID: "laptop"}}, p.failure
}

func (*onePlane) Capabilities() tailnet.Capabilities { return tailnet.Capabilities{Services: true} }

func (*onePlane) Hosts(context.Context, string) ([]string, error) { return nil, nil }

func (*onePlane) Keys(context.Context) ([]tailnet.Key, error) { return nil, nil }

func (*onePlane) SharedAddresses(context.Context) ([]tailnet.SharedAddress, error) {
	return []tailnet.SharedAddress{{Name: "web", Owners: []string{"us"}}}, nil
}

func (p *onePlane) Release(_ context.Context, name, owner string) error {
	p.released = name == "web" && owner == "us"
	return nil
}

func TestWhenDebrisGoes(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), tsv1.AddToScheme(scheme), towlinev1.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	holding := func(all ...client.Object) client.WithWatch {
		return fake.NewClientBuilder().WithScheme(scheme).WithObjects(all...).Build()
	}
	unwanted, wanted := holding(exposure("a", "a")), holding(exposure("shared.web", "web"))
	failing := interceptor.NewClient(unwanted,
		interceptor.Funcs{List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if _, groups := list.(*tsv1.ProxyGroupList); groups {
				return errors.New("timed out")
			}
			return c.List(ctx, list, options...)
		}})
	type round struct {
		cached, live client.Client
		failure      error
		unlisted     bool
	}
	clean, empty := round{cached: unwanted, live: unwanted}, round{cached: holding(), live: holding()}
	aged := func(age time.Duration) []round {
		c := holding(exposure("a", "a"), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: names.IDSecret, CreationTimestamp: metav1.NewTime(time.Now().Add(-age)),
		}})
		return []round{{cached: c, live: c}, {cached: c, live: c}}
	}

	for name, tt := range map[string]struct {
		rounds   []round
		released bool
	}{
		"not at first sight":         {[]round{clean}, false},
		"at second sight":            {[]round{clean, clean}, true},
		"not if wanted in between":   {[]round{clean, {cached: wanted, live: wanted}, clean}, false},
		"not if the cache is behind": {[]round{clean, {cached: unwanted, live: wanted}, clean}, false},
		"not after a failed listing": {[]round{clean, {cached: unwanted, live: unwanted, failure: errors.New("500")}, clean}, false},
		"not if a kind is unlisted":  {[]round{clean, {cached: unwanted, live: failing, unlisted: true}}, false},
		"not in a new install":       {aged(time.Hour), false},
		"after the grace":            {aged(4 * time.Hour), true},
		"not in an empty cluster":    {[]round{empty, empty, empty}, false},
	} {
		t.Run(name, func(t *testing.T) {
			plane := &onePlane{}
			s := &sweeper{grace: 3 * time.Hour,
				fleets: fleet.New(nil, nil, install.Config{Install: render.Install{Namespace: namespace}, OperatorID: "us"},
					func(context.Context, string) (*tailnet.Tailnet, error) { return tailnet.New(plane, "", 0), nil }, nil)}
			for i, r := range tt.rounds {
				s.client, s.live, plane.failure = r.cached, r.live, r.failure
				if err := s.sweep(t.Context()); (err != nil) != (r.failure != nil || r.unlisted) {
					t.Errorf("sweep %d: the error is %v", i, err)
				}
			}
			if plane.released != tt.released {
				t.Errorf("released is %t", plane.released)
			}
		})
	}
}

func TestUnreadableLedgerSparesOnlyItsFleetAndUnrecordedDevices(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), tsv1.AddToScheme(scheme), towlinev1.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	broken := ledger(private("b"), state.Ledger{})
	broken.Data["devices.json"] = "{"
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(exposure("a", "a"), broken).Build()
	net := &plane{
		devices:   []tailnet.Device{{ID: "n1", Tags: []string{us.tag}}},
		addresses: []tailnet.SharedAddress{{Name: "web", Owners: []string{us.id}}},
	}
	config := install.Config{Install: render.Install{Namespace: namespace}, OperatorID: us.id, OwnerTag: us.tag}
	s := &sweeper{client: c, live: c, fleets: fleet.New(c, c, config,
		func(context.Context, string) (*tailnet.Tailnet, error) { return tailnet.New(net, "", 0), nil }, nil)}
	for range 2 {
		if err := s.sweep(t.Context()); err == nil || !strings.Contains(err.Error(), broken.Name) {
			t.Errorf("the error is %v", err)
		}
		for d := range s.suspects {
			if d.kind != kindAddress {
				t.Errorf("%s %s is a suspect", d.kind, d.name)
			}
		}
	}
	if len(net.addresses) > 0 {
		t.Error("the Service that nothing asks for is left")
	}
}

// findingPlane is a plane that can filter, and that counts its whole listings.
type findingPlane struct {
	*plane
	tailnet.DeviceFinder
	whole int
}

func (p *findingPlane) Devices(ctx context.Context) ([]tailnet.Device, error) {
	p.whole++
	return p.plane.Devices(ctx)
}

func (p *findingPlane) FindDevices(_ context.Context, filter tailnet.DeviceFilter) ([]tailnet.Device, error) {
	return slices.DeleteFunc(slices.Clone(p.devices), func(d tailnet.Device) bool { return !slices.Contains(d.Tags, filter.Tag) }), nil
}

func TestTheWholeTailnetIsListedOnlyToJudgeDebris(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), tsv1.AddToScheme(scheme), towlinev1.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(exposure("a", "a")).Build()
	config := install.Config{Install: render.Install{Namespace: namespace}, OperatorID: us.id, OwnerTag: us.tag}
	for want, device := range []tailnet.Device{{ID: "laptop"}, {ID: "n1", Tags: []string{us.tag}}} {
		net := &findingPlane{plane: &plane{devices: []tailnet.Device{device}}}
		s := &sweeper{client: c, live: c, fleets: fleet.New(c, c, config,
			func(context.Context, string) (*tailnet.Tailnet, error) { return tailnet.New(net, "", 0), nil }, nil)}
		if err := s.sweep(t.Context()); err != nil || net.whole != want || s.suspects.Len() != want {
			t.Errorf("with %s, %d whole listings found %v, %v", device.ID, net.whole, s.suspects, err)
		}
	}
}
