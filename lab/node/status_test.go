package node

import (
	"net/netip"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func statuses(steps ...func(*corev1.ContainerStatus)) []corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: "c"}
	for _, step := range steps {
		step(&status)
	}
	return []corev1.ContainerStatus{status}
}

func starts(s *corev1.ContainerStatus)       { recordStart(s, "id") }
func becomesReady(s *corev1.ContainerStatus) { s.Ready = true }

func exits(code int, restarts bool) func(*corev1.ContainerStatus) {
	return func(s *corev1.ContainerStatus) { recordExit(s, code, restarts, false) }
}

func readyCondition(status corev1.PodStatus) corev1.PodCondition {
	for _, condition := range status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func TestPhase(t *testing.T) {
	for name, test := range map[string]struct {
		seen observation
		want corev1.PodPhase
	}{
		"not started":       {observation{containers: statuses()}, corev1.PodPending},
		"running":           {observation{containers: statuses(starts)}, corev1.PodRunning},
		"between restarts":  {observation{containers: statuses(starts, exits(1, true))}, corev1.PodRunning},
		"completed":         {observation{containers: statuses(starts, exits(0, false))}, corev1.PodSucceeded},
		"failed":            {observation{containers: statuses(starts, exits(1, false))}, corev1.PodFailed},
		"init restarts":     {observation{inits: statuses(starts, exits(1, true)), containers: statuses()}, corev1.PodPending},
		"init failed":       {observation{inits: statuses(starts, exits(1, false)), containers: statuses()}, corev1.PodFailed},
		"deleted unstarted": {observation{containers: statuses(), stopped: true}, corev1.PodFailed},
		"refused":           {observation{containers: statuses(), refusal: &problem{}}, corev1.PodFailed},
	} {
		if got := phase(test.seen); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestReadinessGates(t *testing.T) {
	for name, test := range map[string]struct {
		gate corev1.ConditionStatus
		seen observation
		want corev1.ConditionStatus
	}{
		"open":              {"True", observation{containers: statuses(starts, becomesReady)}, "True"},
		"closed":            {"False", observation{containers: statuses(starts, becomesReady)}, "False"},
		"ignored":           {"False", observation{containers: statuses(starts, becomesReady), ignoreGates: true}, "True"},
		"container unready": {"True", observation{containers: statuses(starts), ignoreGates: true}, "False"},
		"container exited":  {"True", observation{containers: statuses(starts, becomesReady, exits(1, true))}, "False"},
	} {
		gate := corev1.PodCondition{Type: "example.com/gate", Status: test.gate, Reason: "Theirs"}
		pod := &corev1.Pod{
			Spec:   corev1.PodSpec{ReadinessGates: []corev1.PodReadinessGate{{ConditionType: gate.Type}}},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{gate}},
		}
		status := podStatus(pod, test.seen, now())
		if got := readyCondition(status).Status; got != test.want {
			t.Errorf("%s: Ready is %s, want %s", name, got, test.want)
		}
		if status.Conditions[0] != gate {
			t.Errorf("%s: the gate's condition became %v", name, status.Conditions[0])
		}
	}
}

func TestStatusIsStable(t *testing.T) {
	seen := observation{
		containers: statuses(starts, exits(1, true), starts, becomesReady),
		podIPs:     []netip.Addr{netip.MustParseAddr("fd00::2"), netip.MustParseAddr("10.0.0.2")},
	}
	first := podStatus(&corev1.Pod{}, seen, now())
	if first.PodIP != "fd00::2" || len(first.PodIPs) != 2 || first.ContainerStatuses[0].RestartCount != 1 {
		t.Errorf("wrong addresses or restart count: %+v", first)
	}
	later := podStatus(&corev1.Pod{Status: first}, seen, metav1.NewTime(time.Now().Add(time.Hour)))
	if diff := cmp.Diff(first, later); diff != "" {
		t.Errorf("the status changed with nothing new:\n%s", diff)
	}
}
