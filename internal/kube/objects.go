package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// IgnoreAbsent drops the error for an object, or a whole kind, that is not there.
func IgnoreAbsent(err error) error {
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil
	}
	return err
}

// ByAge puts the oldest object first. Names break ties, as times are in whole seconds.
func ByAge[T metav1.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
}

// PodCondition gives one of a Pod's conditions, which is zero if it is not set.
func PodCondition(pod *corev1.Pod, conditionType corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return corev1.PodCondition{}
}

// SetPodCondition merges in one condition, so it does not race the kubelet's own writes.
// The UID keeps it from a successor of the same name. The message may be empty.
func SetPodCondition(
	ctx context.Context, c client.Client, pod *corev1.Pod, conditionType corev1.PodConditionType, holds bool, message string,
) error {
	status := corev1.ConditionFalse
	if holds {
		status = corev1.ConditionTrue
	}
	text, _ := json.Marshal(clip(message, maxConditionMessage)) // A string always encodes.
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"conditions":[{"type":%q,"status":%q,"message":%s,"lastTransitionTime":%q}]}}`,
		pod.UID, conditionType, status, text, time.Now().UTC().Format(time.RFC3339))
	if err := c.Status().Patch(ctx, pod.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, patch)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("setting the condition %s: %w", conditionType, err)
	}
	return nil
}

// PodReady reports whether a Pod's Ready condition is true.
func PodReady(pod *corev1.Pod) bool {
	return PodCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}
