package kube_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/kube"
)

// storedEvents answers every listing with the same events.
type storedEvents struct {
	client.Reader
	events   []corev1.Event
	listings int
}

func (s *storedEvents) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	s.listings++
	list.(*corev1.EventList).Items = s.events
	return nil
}

func TestARestartRepeatsOnlyWhatIsDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stored := &storedEvents{}
		for reason, age := range map[string]time.Duration{
			"Recent": time.Minute, "Late": time.Minute, "Due": kube.Reminder / 2, "Note": kube.Reminder,
			"Withdrawn": 3 * time.Minute, kube.ReasonServing: 2 * time.Minute,
		} {
			stored.events = append(stored.events, corev1.Event{
				Type:           map[string]string{"Recent": corev1.EventTypeWarning, "Withdrawn": corev1.EventTypeWarning}[reason],
				InvolvedObject: corev1.ObjectReference{UID: "web"}, Reason: reason, LastTimestamp: metav1.NewTime(time.Now().Add(-age)),
			})
		}
		recall, written := kube.NewRecall(stored), record.NewFakeRecorder(10)
		events := kube.NewEvents(recall.Filter(written))
		want := func(recorded bool, event kube.Event) {
			t.Helper()
			before := len(written.Events)
			events.Record(&corev1.Service{ObjectMeta: metav1.ObjectMeta{UID: "web"}}, event)
			if got := len(written.Events) > before; got != recorded {
				t.Errorf("%+v: recorded is %v", event, got)
			}
		}
		want(false, kube.Event{Reason: "Note", Normal: true})
		want(true, kube.Event{Reason: "Due"})
		want(true, kube.Event{Reason: "Withdrawn"})
		want(true, kube.Event{Reason: kube.ReasonServing, Normal: true})
		want(true, kube.Event{Reason: "Recent", Message: "another cause"})
		want(false, kube.Event{Reason: "Recent"})
		want(true, kube.Event{Reason: "Recent"})

		if err := recall.Start(t.Context()); err != nil {
			t.Fatal(err)
		}
		want(true, kube.Event{Reason: "Late"})
		if stored.listings != 1 {
			t.Errorf("the events were listed %d times", stored.listings)
		}
	})
}
