package exposure

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/test/must"
)

// writerRig is a statusWriter with an API server that only counts the writes.
type writerRig struct {
	*statusWriter
	t *testing.T
	// readable is whether fleets may read their certificates.
	readable bool
	patches  patchCounter
}

type patchCounter struct {
	client.SubResourceWriter
	n int
}

func (c *patchCounter) Patch(context.Context, client.Object, client.Patch, ...client.SubResourcePatchOption) error {
	c.n++
	return nil
}

type statusClient struct {
	client.Client
	status client.SubResourceWriter
}

func (c statusClient) Status() client.SubResourceWriter { return c.status }

func withWriter(t *testing.T, name string, test func(*testing.T, *writerRig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &writerRig{t: t}
			canRead := func(context.Context, string, string) bool { return w.readable }
			w.statusWriter = newStatusWriter(statusClient{status: &w.patches}, 1, canRead)
			test(t, w)
		})
	})
}

// writes offers the status that follows from the facts, and reports whether anything was written.
func (w *writerRig) writes(e *towlinev1.Exposure, replicas state.Replicas, found facts) bool {
	before := w.patches.n
	_, err := w.write(w.t.Context(), e, replicas, statusOf(e, replicas, found), found.problem)
	must.Succeed(w.t, err)
	return w.patches.n > before
}

func TestANewSharedAddressWritesNoPassingStates(t *testing.T) {
	type step struct {
		after         time.Duration
		first, second wire.Entry
		writes        bool
	}
	denied := wire.Entry{Problem: new(*pending.Problem)}
	denied.Problem.Reason = reason.CertificateNameNotGranted
	for name, steps := range map[string][]step{
		"the usual way": {
			{0, denied, pending, false}, {0, pending, pending, false}, {0, serving, pending, false}, {0, serving, serving, true},
		},
		"a wait that lasts": {
			{0, pending, pending, false}, {19 * time.Second, pending, pending, false}, {time.Second, pending, pending, true},
			{0, pending, pending, false}, {0, serving, pending, true},
		},
		"a slow standby": {
			{0, serving, pending, false}, {5 * time.Second, serving, pending, true}, {0, serving, pending, false},
		},
		"a failure":             {{0, pending, pending, false}, {0, failed, pending, true}},
		"a standby that fails":  {{0, serving, failed, true}},
		"a loss once it serves": {{0, serving, serving, true}, {0, pending, pending, true}},
	} {
		withWriter(t, name, func(t *testing.T, w *writerRig) {
			e := sharedExposure()
			for i, step := range steps {
				time.Sleep(step.after)
				if writes := w.writes(e, reporting(e, step.first, step.second), factsOf(e.Status)); writes != step.writes {
					t.Errorf("step %d: writes is %v, with status %+v", i, writes, e.Status)
				}
			}
			if len(w.pending) > 0 {
				t.Errorf("it still remembers %+v", w.pending[e.Name])
			}
		})
	}
	withWriter(t, "a wait of the operator's own", func(t *testing.T, w *writerRig) {
		e := sharedExposure()
		found := factsOf(e.Status)
		found.problem = &towlinev1.Problem{Reason: reason.Advertising, Severity: towlinev1.Waiting}
		if !w.writes(e, reporting(e, pending), found) {
			t.Error("it is not shown")
		}
	})
}

func TestANewRouteIsPublishedOnceClientsHaveHeardOfIt(t *testing.T) {
	withWriter(t, "approved", func(t *testing.T, w *writerRig) {
		e := sharedExposure()
		e.Status.Routed = true
		if left := w.withheld(t.Context(), e, reporting(e, pending), e.Status); left > 0 {
			t.Errorf("it waits %s for a route that nobody advertises", left)
		}
		replicas := reporting(e, serving, serving)
		left := w.withheld(t.Context(), e, replicas, e.Status)
		if left == 0 {
			t.Error("Headscale gets no time to approve it")
		}
		time.Sleep(left)
		for _, after := range []time.Duration{0, 800 * time.Millisecond} {
			if time.Sleep(after); w.writes(e, replicas, factsOf(e.Status)) {
				t.Errorf("%s after the approval the status is %+v", after, e.Status)
			}
		}
		if time.Sleep(time.Second); !w.writes(e, replicas, factsOf(e.Status)) || !e.Status.Published || len(w.pending) > 0 {
			t.Errorf("in the end the status is %+v, and it remembers %+v", e.Status, w.pending)
		}
	})
}

// firstClaim is a new Exposure, and the facts once it has claimed its address and made its Secret.
func firstClaim() (*towlinev1.Exposure, facts) {
	e := sharedExposure()
	found := factsOf(e.Status)
	found.certificates = []towlinev1.Certificate{{Secret: webName, Issuer: "edge-0"}}
	e.Status = towlinev1.ExposureStatus{}
	return e, found
}

func TestWhatWaitsForRBAC(t *testing.T) {
	copied := towlinev1.Certificate{Secret: "tls-copy", CopyOf: &towlinev1.SecretRef{Name: "tls"}}
	for name, tt := range map[string]struct {
		edit  func(*writerRig, *facts)
		waits bool
	}{
		"the Secret is not readable": {func(*writerRig, *facts) {}, true},
		"it is readable":             {func(w *writerRig, _ *facts) { w.readable = true }, false},
		"the address is a route":     {func(_ *writerRig, f *facts) { f.routed = true }, false},
		"there is a failure to show": {func(_ *writerRig, f *facts) { f.problem = failed.Problem }, false},
		"it has a user's key":        {func(_ *writerRig, f *facts) { f.certificates[0] = copied }, false},
		"it has a user's key besides": {
			func(_ *writerRig, f *facts) { f.certificates = append(f.certificates, copied) }, false,
		},
	} {
		withWriter(t, name, func(t *testing.T, w *writerRig) {
			e, found := firstClaim()
			tt.edit(w, &found)
			if writes := w.writes(e, nil, found); writes == tt.waits {
				t.Errorf("writes is %v", writes)
			}
			woken, byOther := w.unwrittenOn("edge"), w.unwrittenOn("inner")
			if slices.Contains(woken, e.Name) != tt.waits || len(byOther) > 0 || w.hasUnwritten(e.Name) != tt.waits {
				t.Errorf("the group's Role wakes %q, and another's %q", woken, byOther)
			}
		})
	}
}

func TestOnlyTheGroupsOwnBoundRoleEndsTheWait(t *testing.T) {
	rbac := func(group, secret string) []client.Object {
		role := render.CertificateRole("tailscale", group, 0, []string{secret}, nil)
		return []client.Object{role, render.Binding(role, group)}
	}
	for name, tt := range map[string]struct {
		cached []client.Object
		waits  bool
	}{
		"there is no Role":           {nil, true},
		"the Role is not edited yet": {rbac("edge", "shop.example.ts.net"), true},
		"the Role is not bound yet":  {rbac("edge", webName)[:1], true},
		"it is another group's":      {rbac("inner", webName), true},
		"it is there":                {rbac("edge", webName), false},
	} {
		r := fakeCluster(t, nil, tt.cached...)
		r.statuses = newStatusWriter(statusClient{status: &patchCounter{}}, 1, r.fleets.MayReadCertificate)
		e, found := firstClaim()
		left := must.Get(r.statuses.write(t.Context(), e, nil, statusOf(e, nil, found), nil))
		woken := r.awaitingRBAC(t.Context(), rbac("edge", webName)[0])
		if (left > 0) != tt.waits || (len(woken) == 1) != tt.waits {
			t.Errorf("%s: %s is left, and the group's Role wakes %v", name, left, woken)
		}
	}
}

func TestAWaitForRBACEndsWithTheAddressesInHand(t *testing.T) {
	type exposure = towlinev1.Exposure
	for name, tt := range map[string]struct {
		happen      func(*writerRig, *exposure)
		ends, keeps bool
	}{
		"nothing happens":  {func(*writerRig, *exposure) {}, false, true},
		"it is overdue":    {func(*writerRig, *exposure) { time.Sleep(10 * time.Second) }, true, true},
		"it is edited":     {func(_ *writerRig, e *exposure) { e.Generation++ }, true, true},
		"it is deleted":    {func(_ *writerRig, e *exposure) { e.DeletionTimestamp = new(metav1.Now()) }, true, true},
		"it is made again": {func(_ *writerRig, e *exposure) { e.UID = "another" }, true, false},
		"it is readable":   {func(w *writerRig, _ *exposure) { w.readable = true }, true, true},
		"the cache had lagged": {
			func(_ *writerRig, e *exposure) { e.Status.Addresses = []string{"100.64.0.2"} }, true, false,
		},
	} {
		withWriter(t, name, func(t *testing.T, w *writerRig) {
			e, found := firstClaim()
			w.writes(e, nil, found)
			tt.happen(w, e)
			latest := w.latest(e)
			left := w.withheld(t.Context(), e, nil, latest)
			if (left == 0) != tt.ends || slices.Equal(latest.Addresses, found.addresses) != tt.keeps {
				t.Errorf("%s is left, and the addresses are %v", left, latest.Addresses)
			}
		})
	}
	withWriter(t, "an overdue one is written without its passing state", func(t *testing.T, w *writerRig) {
		e, found := firstClaim()
		w.writes(e, reporting(e, pending), found)
		time.Sleep(10 * time.Second)
		if !w.writes(e, reporting(e, pending), found) || len(e.Status.Certificates) != 1 || e.Status.Problem != nil {
			t.Errorf("the status is %+v", e.Status)
		}
	})
}

func TestOnlyNewGroupEgressWaitsForItsReplicas(t *testing.T) {
	for name, tt := range map[string]struct {
		edit  func(*input)
		waits bool
	}{
		"one of two has answered": {func(*input) {}, true},
		"both have":               {func(in *input) { in.replicas[1] = in.replicas[0] }, false},
		"the other is leaving":    {func(in *input) { in.replicas[1].Report.Draining = true }, false},
		"no replica":              {func(in *input) { in.replicas = nil }, false},
		"the answer is overdue":   {func(*input) { time.Sleep(3 * time.Second) }, false},
		"a clock that is ahead": {func(in *input) {
			in.exposure.CreationTimestamp = metav1.NewTime(time.Now().Add(time.Hour))
			time.Sleep(3 * time.Second)
		}, false},
		"one with a status":  {func(in *input) { in.exposure.Status.ObservedGeneration = 1 }, false},
		"one being deleted":  {func(in *input) { in.exposure.DeletionTimestamp = new(metav1.Now()) }, false},
		"a proxy of its own": {func(in *input) { in.exposure.Spec.Device = &towlinev1.Device{} }, false},
		"not egress":         {func(in *input) { in.exposure.Spec.Egress = nil }, false},
	} {
		withWriter(t, name, func(t *testing.T, w *writerRig) {
			e := &towlinev1.Exposure{Spec: towlinev1.ExposureSpec{Egress: &towlinev1.Egress{}}}
			in := input{exposure: e, replicas: reporting(e, serving, wire.Entry{Revision: "none"})}
			w.withheld(t.Context(), e, in.replicas, e.Status)
			tt.edit(&in)
			if left := w.withheld(t.Context(), e, in.replicas, e.Status); (left > 0) != tt.waits {
				t.Errorf("%s is left", left)
			}
		})
	}
}
