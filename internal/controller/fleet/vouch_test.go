package fleet

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/names"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
)

func TestOnlyVerifiedNamesAreCertified(t *testing.T) {
	c := fake.NewClientBuilder().WithObjects(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: names.Ledger("ours"), Labels: map[string]string{names.LabelPart: render.PartLedger}},
		Data:       map[string]string{ledgerKey: `{"domain":"later.test","firstDomain":"net.test","devices":{"0":{"id":"1","machineKey":"a"}}}`},
	}).Build()
	m := NewManager(c, c, Config{}, nil)
	net := &tailnet.Tailnet{Hosting: tailnet.Hosting{Zone: "apps.test"}, SeenDevices: tailnet.NewView(func(context.Context) ([]tailnet.Device, error) {
		return []tailnet.Device{{ID: "1", Name: "web", MachineKey: "a"}, {ID: "2", Name: "bank", MachineKey: "b"}}, nil
	}, func(d tailnet.Device) string { return d.ID }, time.Hour)}
	device := towlinev1.ExposureSpec{Fleet: "ours", Device: &towlinev1.Device{}}
	shared := towlinev1.ExposureSpec{Fleet: "ours", Shared: &towlinev1.Shared{}}
	for name, tt := range map[string]struct {
		spec towlinev1.ExposureSpec
		fqdn string
		want bool
	}{
		"its own name":              {device, "web.net.test", true},
		"another device's":          {device, "bank.net.test", false},
		"a later domain":            {device, "web.later.test", false},
		"a device in the zone":      {device, "web.apps.test", false},
		"no ledger yet":             {towlinev1.ExposureSpec{Fleet: "new"}, "web.net.test", false},
		"shared, in the zone":       {shared, "shop.apps.test", true},
		"shared, beside devices":    {shared, "shop.net.test", true},
		"shared, in a later domain": {shared, "shop.later.test", false},
	} {
		if err := m.VouchForName(t.Context(), net, tt.spec, tt.fqdn); (err == nil) != tt.want {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
