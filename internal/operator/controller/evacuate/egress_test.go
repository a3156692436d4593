package evacuate

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/fleettest"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/test/must"
)

// egressReplica is a Pod on a node of its own. Its address is a letter for dialLetter, of which d is dead and r answers.
// A second letter says more: the node's Lease is overdue or missing, the Pod is starting, or it was found silent.
func egressReplica(t *testing.T, ordinal int, text string) []client.Object {
	name, has := names.Replica("out", ordinal), func(letter string) bool { return strings.Contains(text[1:], letter) }
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: name, UID: types.UID(name), Labels: map[string]string{names.LabelFleet: "out"}},
		Spec:       corev1.PodSpec{NodeName: name, ReadinessGates: []corev1.PodReadinessGate{{ConditionType: names.EgressGate}}},
		Status: corev1.PodStatus{
			PodIP: text[:1], Conditions: []corev1.PodCondition{{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}},
		},
	}
	if has("f") {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: names.NodeSilent, Status: corev1.ConditionTrue})
	}
	report := render.Fleet{Install: render.Install{Namespace: "ts"}, Name: "out"}.Report(ordinal)
	must.Succeed(t, wire.Report{PodUID: pod.UID, Device: wire.Device{Running: !has("s")}}.WriteTo(report))
	if has("m") {
		return []client.Object{pod, report}
	}
	age := 11 * time.Second
	if has("o") {
		age = 13 * time.Second
	}
	return []client.Object{pod, report, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: name},
		Spec:       coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NewMicroTime(time.Now().Add(-age)))},
	}}
}

func TestWhenAnEgressReplicaIsTakenForSilent(t *testing.T) {
	for _, c := range []struct{ name, replicas, silent string }{
		{"a node is lost", "do r", "0"},
		{"two are", "do do r", "01"},
		{"the operator reaches only its own node", "d d r", ""},
		{"a kubelet is away", "ro r", ""},
		{"probes are dropped, and the API server was away", "do do", ""},
		{"it is the only replica", "do", ""},
		{"the other does not run yet", "do rs", ""},
		{"the node has no Lease", "dm r", ""},
		{"it stays silent", "dof r", "0"},
		{"it answers again", "rof r", ""},
		{"its kubelet is back", "df r", ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			builder, replicas := fleettest.NewBuilder(t, "ts"), strings.Fields(c.replicas)
			for ordinal, text := range replicas {
				builder.WithObjects(egressReplica(t, ordinal, text)...)
			}
			api := builder.Build()
			fleets := fleet.New(api, api, install.Config{Install: render.Install{Namespace: "ts"}}, nil, nil)
			watch := egressWatch{client: api, live: api, fleets: fleets, dial: dialLetter}
			for ordinal := range replicas {
				request := reconcile.Request{NamespacedName: fleets.Key(names.Replica("out", ordinal))}
				if must.Get(watch.Reconcile(t.Context(), request)).RequeueAfter == 0 {
					t.Errorf("%s: replica %d is not probed again", c.name, ordinal)
				}
			}
			var silent string
			for _, r := range must.Get(fleets.Observe(t.Context(), "out")) {
				if r.NodeLost {
					silent += fmt.Sprint(r.Ordinal)
				}
			}
			if silent != c.silent {
				t.Errorf("%s: the replicas %q count as lost, want %q", c.name, silent, c.silent)
			}
		})
	}
}
