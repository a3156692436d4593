package exposure

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/workload"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/test/must"
)

func TestOnlyWhatEveryReplicaServesIsLeftToEvents(t *testing.T) {
	egress := towlinev1.ExposureSpec{Egress: &towlinev1.Egress{}}
	shared := towlinev1.ExposureSpec{Shared: &towlinev1.Shared{}}
	warning := wire.Entry{Serving: true, Problem: &towlinev1.Problem{Reason: "Odd", Severity: towlinev1.Notice}}
	full := tailnet.Capabilities{Services: true, Certificates: true}
	for name, tt := range map[string]struct {
		spec    towlinev1.ExposureSpec
		able    tailnet.Capabilities
		second  wire.Entry
		settled bool
	}{
		"egress served by all":        {egress, full, serving, true},
		"egress served by one":        {egress, full, wire.Entry{}, false},
		"a Service served by all":     {shared, full, serving, true},
		"a Service served by one":     {shared, full, wire.Entry{}, false},
		"a Service with a warning":    {shared, full, warning, false},
		"a route":                     {shared, tailnet.Capabilities{Certificates: true}, serving, false},
		"the operator's certificates": {shared, tailnet.Capabilities{Services: true}, serving, false},
	} {
		r := fakeCluster(t, func(context.Context, string) (*tailnet.Tailnet, error) {
			return listingPlane{able: tt.able}.connect(), nil
		})
		e := &towlinev1.Exposure{Spec: tt.spec}
		in := input{exposure: e, replicas: reporting(e, serving, tt.second), plane: r.controlPlane(t.Context(), "")}
		confirmed := must.Get(in.plane.addresses.Confirm(t.Context(), in, identity{}))
		certificates := must.Get(in.plane.certificates.For(t.Context(), in, identity{}))
		found := facts{size: 2, polled: confirmed.polled || certificates.polled}
		if poll := r.poll(t.Context(), in, found, statusOf(e, in.replicas, found)); (poll > r.fleets.Poll()) != tt.settled {
			t.Errorf("%s: the poll is %s", name, poll)
		}
	}
}

// placed is a Pool that only tells whether its device is settled.
type placed struct {
	Pool
	settled bool
}

func (p placed) Settled(*towlinev1.Exposure) bool { return p.settled }

func TestADeviceIsPolledWhileAnythingIsUnsettled(t *testing.T) {
	type world struct {
		spec     towlinev1.Device
		set      appsv1.StatefulSet
		class    tsv1.ProxyClass
		listed   tailnet.Device
		recorded string
		pool     placed
	}
	for name, edit := range map[string]func(*world){
		"settled":                  func(*world) {},
		"offline":                  func(w *world) { w.listed.Online = false },
		"settled, online or not":   func(w *world) { w.listed.Online, w.listed.OnlineUnknown = false, true },
		"not in the ledger yet":    func(w *world) { w.recorded = "earlier" },
		"at another address":       func(w *world) { w.listed = onlineDevice("n1", "100.64.0.9") },
		"on its way into the pool": func(w *world) { w.spec.Pool = true },
		"settled in the pool":      func(w *world) { w.spec.Pool, w.pool.settled, w.set.Name = true, true, "another" },
		"without a StatefulSet":    func(w *world) { w.set.Name = "another" },
		"awaiting its rollout":     func(w *world) { w.set.Annotations[workload.AnnotationOrigin] = `{"defaults": "old"}` },
		"in its rollout":           func(w *world) { w.set.Annotations[workload.AnnotationUpgrading] = "now" },
		"with a ServiceMonitor": func(w *world) {
			w.class.Spec.Metrics = &tsv1.Metrics{ServiceMonitor: &tsv1.ServiceMonitor{}}
		},
	} {
		e := &towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{Namespace: "tailscale", Name: "db"}}
		w := world{
			spec:   towlinev1.Device{ProxyClass: "plain"},
			set:    appsv1.StatefulSet{ObjectMeta: e.ObjectMeta},
			class:  tsv1.ProxyClass{ObjectMeta: metav1.ObjectMeta{Name: "plain"}},
			listed: onlineDevice("n1", "100.64.0.7"), recorded: "n1",
		}
		w.set.Annotations = map[string]string{workload.AnnotationOrigin: `{"defaults": "new"}`}
		edit(&w)
		e.Spec = towlinev1.ExposureSpec{Fleet: "db", Device: &w.spec}
		parent := render.Parent{Type: names.ParentService, Name: "db"}
		ledger := render.Fleet{Install: render.Install{Namespace: e.Namespace}, Name: "db", Parent: parent}.Ledger()
		ledger.Data = map[string]string{"devices.json": `{"devices": {"0": {"id": "` + w.recorded + `"}}}`}
		plane := listingPlane{now: &atomic.Pointer[listings]{}}
		plane.now.Store(&listings{devices: []tailnet.Device{w.listed}})
		r := fakeCluster(t, func(context.Context, string) (*tailnet.Tailnet, error) { return plane.connect(), nil },
			&w.set, &w.class, ledger)
		r.podDefaults, r.pool = "new", w.pool

		in := input{exposure: e, replicas: reporting(e, serving), plane: r.controlPlane(t.Context(), "")}
		in.replicas[0].Report.Device = wire.Device{Running: true, ID: "n1", Addresses: []string{"100.64.0.7"}}
		found := facts{size: 1}
		poll := r.poll(t.Context(), in, found, statusOf(e, in.replicas, found))
		if (poll > r.fleets.Poll()) != strings.HasPrefix(name, "settled") {
			t.Errorf("%s: the poll is %s", name, poll)
		}
	}
}
