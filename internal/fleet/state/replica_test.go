package state

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// Kubernetes leaves ContainersReady true on a lost node, so only the Node tells of such a Pod.
func TestAPodBehindAClosedGateStopsRunningWithItsNode(t *testing.T) {
	r := Replica{Report: wire.Report{Device: wire.Device{Running: true}}, Pod: &corev1.Pod{
		Spec:   corev1.PodSpec{NodeName: "rack-7", ReadinessGates: []corev1.PodReadinessGate{{ConditionType: "gate"}}},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}}},
	}}
	if !r.Running() {
		t.Fatal("it does not run to begin with")
	}
	r.NodeLost = true
	if p := r.Problem(); r.Running() || p == nil || p.Reason != reason.NodeLost || !strings.Contains(p.Message, "rack-7") {
		t.Errorf("it runs: %t, and shows %+v", r.Running(), p)
	}
}

func TestAPodThatOutlastsItsDeletionIsNamed(t *testing.T) {
	due := metav1.NewTime(time.Now().Add(time.Hour))
	r := Replica{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "edge-0", DeletionTimestamp: &due}}}
	if p := r.Problem(); p != nil {
		t.Errorf("within its grace period it shows %+v", p)
	}
	r.Pod.DeletionTimestamp.Time = time.Now().Add(-time.Hour)
	if p := r.Problem(); p == nil || p.Reason != reason.PodStuck || !strings.Contains(p.Message, "edge-0") {
		t.Errorf("it shows %+v", p)
	}
}

func TestAProxyOnACachedMapSaysWhyItIsCutOff(t *testing.T) {
	r := Replica{Pod: &corev1.Pod{}}
	r.Report.Device.Problem = &towlinev1.Problem{Reason: reason.CachedNetworkMap, Severity: towlinev1.Notice, Message: "it says: rate limited"}
	if problem := r.Problem(); problem != nil {
		t.Errorf("while it is not cut off, the replica has %+v", problem)
	}
	r.CutOff = true
	if problem := r.Problem(); !problem.Blocks() || !strings.Contains(problem.Message, "rate limited") {
		t.Errorf("got %+v", problem)
	}
}
