package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// reportChanges writes the Pod's status whenever it differs from what the worker sees.
func (w *podWorker) reportChanges(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.changed:
		}
		// After a conflict, the watch brings the newer Pod and wakes this loop again.
		err := w.writeStatus(ctx, w.currentPod())
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && sleep(ctx, retryInterval) {
			w.log.Warn("cannot write the Pod's status", "error", err)
			w.changed.raise()
		}
	}
}

// writeStatus sends the Pod's resourceVersion along, so it cannot undo a condition it has not seen.
func (w *podWorker) writeStatus(ctx context.Context, pod *corev1.Pod) error {
	status := podStatus(pod, w.observe(), now())
	if equality.Semantic.DeepEqual(status, pod.Status) {
		return nil
	}
	updated := pod.DeepCopy()
	updated.Status = status
	_, err := w.agent.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}

func (w *podWorker) observe() observation {
	w.mu.Lock()
	seen := w.observed
	w.mu.Unlock()
	seen.startTime, seen.hostIPs = w.startTime, w.node.Addresses
	seen.ignoreGates = w.agent.faultsFor(w.currentPod()).IgnoreReadinessGates
	for _, c := range w.inits {
		seen.inits = append(seen.inits, c.currentStatus())
	}
	for _, c := range w.containers {
		seen.containers = append(seen.containers, c.currentStatus())
	}
	return seen
}

// deletePod records how the Pod ended and lets the API server remove it.
func (w *podWorker) deletePod(ctx context.Context) {
	for ctx.Err() == nil {
		err := w.tryDelete(ctx)
		if err == nil || apierrors.IsNotFound(err) {
			return
		}
		if !apierrors.IsConflict(err) && sleep(ctx, retryInterval) {
			w.log.Warn("cannot delete the Pod", "error", err)
		}
	}
}

func (w *podWorker) tryDelete(ctx context.Context) error {
	ours := w.currentPod()
	pods := w.agent.client.CoreV1().Pods(ours.Namespace)
	pod, err := pods.Get(ctx, ours.Name, metav1.GetOptions{})
	if err != nil || pod.UID != ours.UID {
		return err
	}
	if err := w.writeStatus(ctx, pod); err != nil {
		return err
	}
	return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: ptr.To[int64](0),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	})
}
