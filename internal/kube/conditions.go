package kube

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const maxConditionMessage = 4096

// Condition builds a True or False condition.
func Condition(conditionType string, ok bool, reason, message string) metav1.Condition {
	status := metav1.ConditionFalse
	if ok {
		status = metav1.ConditionTrue
	}
	return metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: message}
}

// SetCondition stores c for a generation. The transition time moves only with
// the status, and an empty message repeats the reason.
func SetCondition(conditions *[]metav1.Condition, generation int64, c metav1.Condition) {
	if c.Message == "" {
		c.Message = c.Reason
	}
	c.Message = clip(c.Message, maxConditionMessage)
	c.ObservedGeneration = generation
	c.LastTransitionTime = metav1.NewTime(time.Now().Truncate(time.Second))
	meta.SetStatusCondition(conditions, c)
}

// MergeConditions sets each of want, and removes those of the optional types
// that it lacks. Conditions of other types are someone else's, and stay.
func MergeConditions(conditions *[]metav1.Condition, generation int64, want []metav1.Condition, optional ...string) {
	for _, c := range want {
		SetCondition(conditions, generation, c)
	}
	for _, conditionType := range optional {
		if meta.FindStatusCondition(want, conditionType) == nil {
			meta.RemoveStatusCondition(conditions, conditionType)
		}
	}
}

// clip cuts s to at most limit characters.
func clip(s string, limit int) string {
	if runes := []rune(s); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return s
}
