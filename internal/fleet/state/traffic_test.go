package state

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

func TestAReplicaWithoutAnUplinkGivesWayOnlyToOneThatHasOne(t *testing.T) {
	ready := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}}
	lost := wire.Device{Running: true, UplinkLost: true}
	for name, c := range map[string]struct {
		other wire.Device
		runs  bool
	}{
		"the other has one":   {wire.Device{Running: true}, false},
		"both have lost it":   {lost, true},
		"the other is to run": {wire.Device{}, true},
	} {
		replicas := Replicas{{Pod: ready, Report: wire.Report{Device: lost}}, {Pod: ready, Report: wire.Report{Device: c.other}}}
		replicas.sidelineCutOff()
		if problem := replicas.Problem(); replicas[0].Running() != c.runs || !problem.Blocks() || problem.Reason != reason.UplinkLost {
			t.Errorf("%s: running is %t, with %+v", name, replicas[0].Running(), problem)
		}
	}
}
