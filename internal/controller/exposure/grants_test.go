package exposure

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/controller/fleet"
	"github.com/towline-k8s/towline/internal/names"
	"github.com/towline-k8s/towline/internal/render"
)

const newSecret = "web.example.ts.net"

func grantOf(group, secret string) (role, binding client.Object) {
	grant := render.Grant("ts", group, 0, []string{secret}, nil)
	return grant, render.Binding(grant, group)
}

// firstPass has claimed an address on the group edge, and made newSecret.
func firstPass(cached ...client.Object) *pass {
	cluster := fake.NewClientBuilder().WithObjects(cached...).WithIndex(&rbacv1.Role{}, fleet.IndexFleet, func(role client.Object) []string {
		return []string{role.GetLabels()[names.LabelFleet]}
	}).Build()
	return &pass{
		reconciler: &reconciler{client: cluster, fleets: fleet.NewManager(cluster, cluster, fleet.Config{Install: render.Install{Namespace: "ts"}}, nil)},
		exposure:   &towlinev1.Exposure{ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: "web"}, Spec: towlinev1.ExposureSpec{Fleet: "edge"}},
		status:     towlinev1.ExposureStatus{Certificates: []towlinev1.Certificate{{Secret: newSecret}}},
		held:       &heldAddress{},
	}
}

func TestOnlyANewAddressWaitsForAMissingGrant(t *testing.T) {
	unbound, _ := grantOf("edge", newSecret)
	route, shown := firstPass(), firstPass()
	route.held, shown.exposure.Status.Addresses = nil, []string{"100.64.0.1"}
	for name, tt := range map[string]struct {
		pass  *pass
		waits bool
	}{
		"there is no Role":            {firstPass(), true},
		"the Role is not edited yet":  {firstPass(grantOf("edge", "shop.example.ts.net")), true},
		"the Role is not bound yet":   {firstPass(unbound), true},
		"another group has the grant": {firstPass(grantOf("inner", newSecret)), true},
		"it is granted":               {firstPass(grantOf("edge", newSecret)), false},
		"the address is a route":      {route, false},
		"the address is shown":        {shown, false},
	} {
		waits := tt.pass.beginGrantWait(t.Context())
		if ended, left := tt.pass.endGrantWait(t.Context(), tt.pass.exposure); waits != tt.waits || ended || (left > 0) != tt.waits {
			t.Errorf("%s: waits is %v, and the next pass finds ended %v with %s left", name, waits, ended, left)
		}
	}
}

func TestAWaitForAGrantEnds(t *testing.T) {
	for name, tt := range map[string]struct {
		happen       func(*testing.T, *pass)
		wakes, ended bool
	}{
		"nothing happens":      {func(*testing.T, *pass) {}, false, false},
		"it is overdue":        {func(*testing.T, *pass) { time.Sleep(grantPatience) }, false, true},
		"the object is let go": {func(_ *testing.T, p *pass) { p.exposure.DeletionTimestamp = new(metav1.Now()) }, false, true},
		"it is granted": {func(t *testing.T, p *pass) {
			role, binding := grantOf("edge", newSecret)
			if err := errors.Join(p.client.Create(t.Context(), role), p.client.Create(t.Context(), binding)); err != nil {
				t.Fatal(err)
			}
		}, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := firstPass()
				p.beginGrantWait(t.Context())
				tt.happen(t, p)
				role, _ := grantOf("edge", newSecret)
				if woken := p.newlyGranted(t.Context(), role); slices.Contains(woken, p.request("web")) != tt.wakes {
					t.Errorf("a change to the Role wakes %v", woken)
				}
				if ended, left := p.endGrantWait(t.Context(), p.exposure); ended != tt.ended || (left == 0) != tt.ended {
					t.Errorf("ended is %v, with %s left", ended, left)
				}
			})
		})
	}
}
