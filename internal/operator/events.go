package operator

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
)

// recallingManager gives every controller a recorder that does not repeat the last operator's events.
type recallingManager struct {
	ctrl.Manager
	recorder record.EventRecorder
}

func withRecall(ctx context.Context, mgr ctrl.Manager) (ctrl.Manager, error) {
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	// The usual limit is for all of an object's warnings, so a burst of one kind would hide a new cause for minutes.
	perReason := func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Type + e.Reason }
	events := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{SpamKeyFunc: perReason}))
	events.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: core.Events("")})
	recall := kube.NewRecall(mgr.GetAPIReader())
	recorder := recall.Filter(events.NewRecorder(mgr.GetScheme(), corev1.EventSource{Component: names.EventSource}))
	return recallingManager{mgr, recorder}, mgr.Add(recall)
}

// GetEventRecorderFor serves kube.Recorder. The operator has one name as a source of events.
func (m recallingManager) GetEventRecorderFor(string) record.EventRecorder { return m.recorder }
