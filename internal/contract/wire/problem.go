package wire

import (
	"encoding/json"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// EncodeProblem gives the value of names.AnnotationProblem.
func EncodeProblem(problem *towlinev1.Problem) string {
	text, _ := json.Marshal(problem) // It holds only strings.
	return string(text)
}

// DecodeProblem undoes EncodeProblem. It gives nil for any other text.
func DecodeProblem(text string) *towlinev1.Problem {
	var problem towlinev1.Problem
	if json.Unmarshal([]byte(text), &problem) != nil || problem.Reason == "" {
		return nil //nolint:nilerr // The Problem is the value, not a failure.
	}
	return &problem
}
