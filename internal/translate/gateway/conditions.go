package gateway

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/towline-k8s/towline/internal/translate"
)

const (
	allResolved = "every reference is resolved"
	// maxSummed is how many faults one message spells out.
	maxSummed = 4
)

// holds builds a True condition. The Gateway API gives most the reason that is their type.
func holds[T ~string](conditionType T, message string) metav1.Condition {
	return metav1.Condition{Type: string(conditionType), Status: metav1.ConditionTrue, Reason: string(conditionType), Message: message}
}

func fails[T, R ~string](conditionType T, reason R, message string) metav1.Condition {
	return metav1.Condition{Type: string(conditionType), Status: metav1.ConditionFalse, Reason: string(reason), Message: message}
}

// unless builds a condition that holds if there are no faults.
func unless[T ~string](f faults, conditionType T, message string) metav1.Condition {
	if len(f) > 0 {
		return fails(conditionType, f[0].Reason, f.summary())
	}
	return holds(conditionType, message)
}

// summary joins the messages, each once.
func (f faults) summary() string {
	var messages []string
	for i, fault := range f {
		if len(messages) == maxSummed {
			messages = append(messages, fmt.Sprintf("and %d more", len(f)-i))
			break
		}
		if !slices.Contains(messages, fault.Message) {
			messages = append(messages, fault.Message)
		}
	}
	return strings.Join(messages, "; ")
}

// located puts each fault's field in its message.
func (f faults) located() faults {
	f = slices.Clone(f)
	for i := range f {
		f[i].Message = f[i].Field + ": " + f[i].Message
	}
	return f
}

// shutOut picks the findings about guards after which every caller is refused.
func shutOut(findings []translate.Finding) faults {
	return slices.DeleteFunc(slices.Clone(findings), func(f translate.Finding) bool { return !f.Closes() })
}
