package exposure

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/controller/fleet"
	"github.com/towline-k8s/towline/internal/names"
	"github.com/towline-k8s/towline/internal/render"
)

func TestANewAddressListsItsCertificateOnceThatIsGranted(t *testing.T) {
	const namespace, group, name = "ts", "edge", "web.example.ts.net"
	made := func(ago time.Duration) client.Object {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, CreationTimestamp: metav1.NewTime(time.Now().Add(-ago))}}
	}
	var (
		role    = render.Grant(namespace, group, 0, []string{name}, nil)
		earlier = render.Grant(namespace, group, 0, []string{"shop.example.ts.net"}, nil)
		foreign = render.Grant(namespace, "inner", 0, []string{name}, nil)
	)
	for title, tt := range map[string]struct {
		cached        []client.Object
		routed, shown bool
		waits         bool
	}{
		"the Secret is not cached yet": {waits: true},
		"the Role is not edited yet":   {cached: []client.Object{earlier, render.Binding(earlier, group)}, waits: true},
		"the Role is not bound yet":    {cached: []client.Object{role}, waits: true},
		"another group has the grant":  {cached: []client.Object{foreign, render.Binding(foreign, "inner")}, waits: true},
		"it is granted":                {cached: []client.Object{role, render.Binding(role, group)}},
		"the grant is overdue":         {cached: []client.Object{made(2 * grantPatience)}},
		"the address is a route":       {routed: true},
		"the address is shown":         {shown: true},
	} {
		cluster := fake.NewClientBuilder().WithObjects(tt.cached...).WithIndex(&rbacv1.Role{}, fleet.IndexFleet, func(role client.Object) []string {
			return []string{role.GetLabels()[names.LabelFleet]}
		}).Build()
		r := &reconciler{client: cluster, fleets: fleet.NewManager(cluster, cluster, fleet.Config{Install: render.Install{Namespace: namespace}}, nil)}
		p := &pass{reconciler: r, exposure: &towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web"}, Spec: towlinev1.ExposureSpec{Fleet: group}}}
		p.status.Certificates = []towlinev1.Certificate{{Secret: name}}
		if !tt.routed {
			p.held = &heldAddress{}
		}
		if tt.shown {
			p.exposure.Status.Addresses = []string{"100.64.0.1"}
		}
		if waits := p.awaitsGrants(t.Context()); waits != tt.waits {
			t.Errorf("%s: waits is %v", title, waits)
		}
		if woken := r.newlyGranted(t.Context(), role); len(woken) > 0 {
			t.Errorf("%s: with no new grant, %v is woken", title, woken)
		}
		later := render.Grant(namespace, group, 1, []string{name}, nil)
		if err := errors.Join(cluster.Create(t.Context(), render.Binding(later, group)), cluster.Create(t.Context(), later)); err != nil {
			t.Fatal(err)
		}
		if woken := r.newlyGranted(t.Context(), later); slices.Contains(woken, r.request("web")) != tt.waits {
			t.Errorf("%s: the grant wakes %v", title, woken)
		}
	}
}
