package gateway

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// compiler reads the rules of one route.
type compiler struct {
	*translator
	route Route
	// on are the listeners that the route attaches to.
	on []*listener

	out []rankedRule
	// invalid is what is wrong with rules, and unresolved with their references.
	invalid, unresolved faults
	// skipped is what is left out of rules that are served.
	skipped faults
	// dropped counts the rules of which nothing is served.
	dropped int
}

func (c *compiler) compile(guard towlinev1.Guard) {
	for i, given := range c.route.rules {
		field := fmt.Sprintf("spec.rules[%d]", i)
		before := len(c.invalid)
		action := c.action(given, field)
		if i > 0 && !c.route.Kind.speaksHTTP() {
			c.invalid.warnf(reasonUnsupported, field,
				"a %s has no matches, so only its first rule can apply: list every backend there", c.route.Kind)
			c.dropped++
			continue
		}
		failed := len(c.invalid) > before
		if failed {
			action = towlinev1.Rule{}
		}
		matches, widened := given.matches(field, &c.invalid)
		if failed || len(matches) == 0 {
			c.dropped++
		}
		for _, m := range matches {
			action.Name, action.Guard, action.Match = c.route.Ref().String(), guard, m.Match
			c.out = append(c.out, rankedRule{action, m.rank})
		}
		// A typing mistake must not hand what an access rule protects to an open route.
		for _, m := range widened {
			if guard.Protects() {
				c.out = append(c.out, rankedRule{towlinev1.Rule{Name: c.route.Ref().String(), Match: m.Match, Guard: guard}, m.rank})
			}
		}
	}
}

// action reads what a rule does with the traffic that it matches.
func (c *compiler) action(given rule, field string) towlinev1.Rule {
	action := towlinev1.Rule{Filters: c.filters(given.Filters, field)}
	for i, ref := range given.BackendRefs {
		field := fmt.Sprintf("%s.backendRefs[%d]", field, i)
		backend, ok := c.backend(ref.BackendObjectReference, field)
		action.Targets = append(action.Targets, towlinev1.Target{
			Weight: ptr.Deref(ref.Weight, 1), Invalid: !ok, Backend: backend, Filters: c.filters(ref.Filters, field),
		})
	}
	if len(action.Targets) == 0 && action.Filters.Redirect == nil {
		// To a proxy, a rule without any target is one that was refused.
		action.Targets = []towlinev1.Target{{Weight: 1, Invalid: true}}
	}
	if timeouts := given.Timeouts; timeouts != nil {
		field := field + ".timeouts"
		action.Timeout, action.BackendTimeout = c.duration(timeouts.Request, field), c.duration(timeouts.BackendRequest, field)
	}
	action.Retry, action.Session = c.retry(given.Retry, field+".retry"), c.session(given.SessionPersistence, field+".sessionPersistence")
	return action
}

func (c *compiler) duration(given *gatewayv1.Duration, field string) *metav1.Duration {
	if given == nil {
		return nil
	}
	d, err := time.ParseDuration(string(*given))
	if err != nil || d < 0 {
		c.invalid.warnf(reasonUnsupported, field, "%.300q is not a duration: write it like 1m30s, or 0s for none", *given)
	}
	return &metav1.Duration{Duration: d}
}
