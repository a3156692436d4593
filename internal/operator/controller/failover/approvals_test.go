package failover

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/test/must"
)

// plane has fixed devices, and notes the edits of their routes.
type plane struct {
	tailnet.ControlPlane
	devices map[string]*tailnet.Device
	edits   []string
}

func (*plane) Capabilities() tailnet.Capabilities { return tailnet.Capabilities{ReusesIDs: true} }

func (p *plane) Device(_ context.Context, id string) (tailnet.Device, error) {
	if device := p.devices[id]; device != nil {
		return *device, nil
	}
	return tailnet.Device{}, &tailnet.Error{Kind: tailnet.NotFound}
}

func (p *plane) EditRoutes(ctx context.Context, id string, approve, revoke []netip.Prefix) (tailnet.Device, error) {
	p.edits = append(p.edits, fmt.Sprintf("%s +%v -%v", id, approve, revoke))
	return p.Device(ctx, id)
}

func TestWhichRoutesMove(t *testing.T) {
	a, b, exit := netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("10.2.0.0/16"), netip.MustParsePrefix("0.0.0.0/0")
	onlyA := []string{"stopped +[] -[10.1.0.0/16]", "stopped +[10.1.0.0/16] -[]"}
	for name, tt := range map[string]struct {
		edit func(stopped, sibling *tailnet.Device)
		want []string
	}{
		"all but an exit node's": {func(_, _ *tailnet.Device) {},
			[]string{"stopped +[] -[10.1.0.0/16 10.2.0.0/16]", "stopped +[10.1.0.0/16 10.2.0.0/16] -[]"}},
		"not one that the sibling may not have":    {func(_, s *tailnet.Device) { s.ApprovedRoutes = []netip.Prefix{a} }, onlyA},
		"not one that the sibling does not offer":  {func(_, s *tailnet.Device) { s.AdvertisedRoutes = []netip.Prefix{a} }, onlyA},
		"not one that was never approved":          {func(s, _ *tailnet.Device) { s.ApprovedRoutes = []netip.Prefix{a} }, onlyA},
		"none to a sibling that is offline":        {func(_, s *tailnet.Device) { s.Online = false }, nil},
		"none to a stranger with the sibling's ID": {func(_, s *tailnet.Device) { s.MachineKey = "other" }, nil},
		"none from a stranger":                     {func(s, _ *tailnet.Device) { s.MachineKey = "other" }, nil},
		"none from one that is offline already":    {func(s, _ *tailnet.Device) { s.Online = false }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			p := &plane{devices: map[string]*tailnet.Device{}}
			ledger := state.StoredLedger{Ledger: state.Ledger{Devices: map[int]state.Record{}}}
			for ordinal, id := range []string{"stopped", "sibling"} {
				all := []netip.Prefix{a, b, exit}
				p.devices[id] = &tailnet.Device{ID: id, MachineKey: id, Online: true, AdvertisedRoutes: all, ApprovedRoutes: all}
				ledger.Devices[ordinal] = state.Record{ID: id, MachineKey: id}
			}
			tt.edit(p.devices["stopped"], p.devices["sibling"])
			ledger.Object = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "edge-devices"}, Data: map[string]string{state.LedgerKey: "{}"}}
			c, net := fake.NewFakeClient(), tailnet.New(p, "", 1)
			must.Succeed(t, c.Create(t.Context(), ledger.Object))
			net.Hosting.Approver = p

			sibling := state.Replicas{{Ordinal: 1, Report: wire.Report{Device: wire.Device{ID: "sibling"}}}}
			must.Succeed(t, approvals{c, net, &ledger}.take(t.Context(), []int{0}, sibling))
			// The next operator knows only what was stored.
			next := state.StoredLedger{Object: ledger.Object}
			must.Succeed(t, json.Unmarshal([]byte(ledger.Object.Data[state.LedgerKey]), &next.Ledger))
			must.Succeed(t, approvals{c, net, &next}.giveBack(t.Context(), false))
			if !slices.Equal(p.edits, tt.want) || len(next.Owed) != len(ledger.Owed) {
				t.Errorf("the edits are %q, and %v is owed", p.edits, next.Owed)
			}
			must.Succeed(t, approvals{c, net, &next}.giveBack(t.Context(), true))
			if len(next.Owed) > 0 {
				t.Errorf("%v is still owed", next.Owed)
			}
		})
	}
}

func TestOnlyAKubeletOrAMissingPodShowsThatAProxyHasStopped(t *testing.T) {
	unready := func(container corev1.ContainerState) *corev1.Pod {
		return &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: render.ContainerName, State: container}}}}
	}
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	replicas := state.Replicas{
		{Ordinal: 0, Pod: unready(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}})},
		{Ordinal: 1, Pod: unready(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}})},
		{Ordinal: 3, Pod: unready(running)},
		{Ordinal: 4, Pod: unready(running), NodeLost: true},
	}
	ledger := state.Ledger{Devices: map[int]state.Record{0: {}, 1: {}, 2: {}, 3: {}, 4: {}, 5: {Dead: true}}}
	if got := sets.List(stoppedIn(ledger, replicas)); !slices.Equal(got, []int{0, 1, 2}) {
		t.Errorf("the replicas %v count as stopped", got)
	}
}
