package source

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/translate"
)

func TestADeviceCannotTakeASharedName(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := towlinev1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	owner := towlinev1.Source{Kind: towlinev1.SourceIngress, Namespace: "shop", Name: "web"}
	rival := towlinev1.Source{Kind: towlinev1.SourceIngress, Namespace: "blog", Name: "web"}
	holder := &towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{Name: names.SharedExposure("", "web")},
		Spec: towlinev1.ExposureSpec{Source: owner}}
	s := &shared{fleets: &fleet.Manager{}, client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(holder).
		WithIndex(holder, indexKeeper, func(client.Object) []string { return nil }).Build()}
	device := func(source towlinev1.Source, tailnet string, hostnames ...string) *towlinev1.Exposure {
		return &towlinev1.Exposure{Spec: towlinev1.ExposureSpec{Source: source,
			Tailnet: tailnet, Device: &towlinev1.Device{Hostnames: hostnames}}}
	}
	for name, tt := range map[string]struct {
		want, live *towlinev1.Exposure
		refused    bool
	}{
		"a new device":         {device(rival, "", "web"), nil, true},
		"a renamed device":     {device(rival, "", "web"), device(rival, "", "blog"), true},
		"a further replica":    {device(rival, "", "blog", "web"), device(rival, "", "blog"), true},
		"one that had it":      {device(rival, "", "web"), device(rival, "", "web"), false},
		"a move off the group": {device(owner, "", "web"), nil, false},
		"another tailnet":      {device(rival, "b", "web"), nil, false},
		"another name":         {device(rival, "", "blog"), nil, false},
	} {
		problem, err := s.obstacle(t.Context(), translate.FormNone, tt.want, tt.live)
		if err != nil || (problem != nil) != tt.refused || (tt.refused && !strings.Contains(problem.Message, owner.String())) {
			t.Errorf("%s: got %+v, %v", name, problem, err)
		}
	}
}

func TestTheHolderOfANameBringsBackThoseWhoWaitForIt(t *testing.T) {
	exposure := func(owner, name, hostname string) *towlinev1.Exposure {
		spec := towlinev1.ExposureSpec{Source: towlinev1.Source{Kind: towlinev1.SourceIngress, Namespace: "shop", Name: owner}}
		if strings.HasPrefix(name, "shared.") {
			spec.Shared = &towlinev1.Shared{Hostname: hostname}
		} else {
			spec.Device = &towlinev1.Device{Hostnames: []string{hostname}}
		}
		return &towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	}
	onGroup := exposure("holder", "shared.web", "web")
	for name, c := range map[string]struct {
		holder, want *towlinev1.Exposure
		woken        bool
	}{
		"the same shared name":     {onGroup, exposure("rival", "shared.web", "web"), true},
		"a device under that name": {onGroup, exposure("rival", "ts-rival", "web"), true},
		"another name":             {onGroup, exposure("rival", "shared.blog", "blog"), false},
	} {
		w := newWaitlist()
		w.add(c.want)
		if got := w.affectedBy(c.holder); slices.Contains(got, c.want.Spec.Source) != c.woken || got[0] != c.holder.Spec.Source {
			t.Errorf("%s: the holder brings back %v", name, got)
		}
		w.remove(c.want.Spec.Source)
		if got := w.affectedBy(c.holder); len(got) != 1 {
			t.Errorf("%s: with nobody waiting, the holder brings back %v", name, got)
		}
	}
}
