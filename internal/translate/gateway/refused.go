package gateway

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
)

// ConditionRoutesServed is on a Gateway, and false, only while it refuses a route or a part of one.
// The Gateway API's own conditions must stay true then.
const ConditionRoutesServed = "towline.dev/RoutesServed"

// checkRoutes tells the Gateway's owner what otherwise shows only on each route.
// A route that no listener takes cannot make the Gateway fail, since any namespace can write one.
func (t *translator) checkRoutes() {
	var refused faults
	var attached, answers bool
	for _, report := range t.Routes {
		attached, answers = attached || report.attached, answers || report.answers
		if causes := slices.Concat(shutOut(report.Findings), report.Faults); len(causes) > 0 {
			refused.warnf(causes[0].Reason, "", "%s: %s", report.Route.Ref(), causes[0].Message)
		}
	}
	switch {
	case len(refused) == 0:
	case attached && !answers:
		t.findings.warnf(translate.ReasonNoValidRoutes, "spec.listeners", "no route is served: %s", refused.summary())
	default:
		t.findings.warnf(translate.ReasonRoutesRefused, "spec.listeners",
			"routes that are refused in whole or in part: %d of %d. %s", len(refused), len(t.Routes), refused.summary())
	}
}

// answers reports whether some of the rule's traffic gets more than an error.
func (r rankedRule) answers() bool {
	return r.Filters.Redirect != nil || slices.ContainsFunc(r.Targets, func(t towlinev1.Target) bool { return t.Weight > 0 && !t.Invalid })
}

func (t *Translation) routesServed() []metav1.Condition {
	for _, f := range t.Findings {
		if f.Reason == translate.ReasonRoutesRefused || f.Reason == translate.ReasonNoValidRoutes {
			return []metav1.Condition{fails(ConditionRoutesServed, f.Reason, f.Message)}
		}
	}
	return nil
}
