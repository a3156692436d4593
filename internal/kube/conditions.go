package kube

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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
