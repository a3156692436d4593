package gateway

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
)

// RouteReport is where a route stands with the Gateway.
type RouteReport struct {
	Route Route
	// Parents has an entry for each of the route's references to the Gateway.
	Parents []gatewayv1.RouteParentStatus
	// Faults are what the conditions in Parents sum up.
	Faults []translate.Finding
	// Findings are about the route's annotations and skipped headers, and the same for all its Gateways.
	Findings []translate.Finding

	// attached is true if a listener takes the route, and answers if some of its traffic then gets more than an error.
	attached, answers bool
}

// parent is one of a route's references to the Gateway or a ListenerSet.
type parent struct {
	gatewayv1.ParentReference
	owner Ref
	field string
	// listeners are those that it attaches to. If there are none, refused says why.
	listeners []*listener
	refused   faults
}

// attachRoutes goes from the oldest route to the newest, so that the older of two claims wins.
func (t *translator) attachRoutes() {
	t.parents = t.Parents(RefTo(KindGateway, t.gateway))
	var routes []Route
	for _, parent := range t.parents {
		routes = append(routes, t.cluster.Routes(parent)...)
	}
	slices.SortFunc(routes, func(a, b Route) int { return cmp.Or(byAge(a, b), cmp.Compare(a.Kind, b.Kind)) })
	routes = slices.CompactFunc(routes, func(a, b Route) bool { return a.Ref() == b.Ref() })
	for _, route := range routes {
		if route.GetDeletionTimestamp() == nil {
			t.Routes = append(t.Routes, t.attach(route))
		}
	}
}

func (t *translator) attach(route Route) RouteReport {
	c := &compiler{translator: t, route: route}
	parents := t.parentsOf(route)
	for _, l := range t.listeners {
		if slices.ContainsFunc(parents, func(p *parent) bool { return slices.Contains(p.listeners, l) }) {
			c.on = append(c.on, l)
			l.attached++
		}
	}
	guard, findings := t.routeGuard(route)
	c.compile(guard)
	claims := c.addRules()
	// The Gateway API accepts a TCPRoute or UDPRoute whose listener an older one has. With an
	// access rule that would mislead, as the older route goes on admitting its own callers.
	mayLose := (route.Kind == KindTCPRoute || route.Kind == KindUDPRoute) && !guard.Restricts()

	report := RouteReport{Route: route, Findings: slices.Concat(findings, c.skipped),
		Faults: slices.Concat(c.invalid, c.unresolved, claims.full)}
	report.attached = len(c.on) > 0
	for _, p := range parents {
		lost, won := claims.on(p.listeners)
		refused := slices.Concat(p.refused, claims.full, shutOut(findings))
		accepted, partly := c.acceptance(refused, lost, won || mayLose)
		report.answers = report.answers || accepted.Status == metav1.ConditionTrue && slices.ContainsFunc(c.out, rankedRule.answers)
		conditions := []metav1.Condition{accepted, unless(c.unresolved, gatewayv1.RouteConditionResolvedRefs, allResolved)}
		report.Parents = append(report.Parents, gatewayv1.RouteParentStatus{
			ParentRef: p.ParentReference, ControllerName: names.GatewayController, Conditions: append(conditions, partly...),
		})
		report.Faults = slices.Concat(report.Faults, p.refused, lost)
	}
	return report
}

// acceptance gives the condition Accepted, and PartiallyInvalid if that holds.
// lost is what older routes keep from this one, and lossAllowed whether it is accepted all the same.
func (c *compiler) acceptance(refused, lost faults, lossAllowed bool) (metav1.Condition, []metav1.Condition) {
	if len(refused) == 0 && len(c.invalid) > 0 && c.dropped == len(c.route.rules) {
		refused = c.invalid.located()
	}
	if len(refused) == 0 && !lossAllowed {
		refused = lost
	}
	message := "the route is attached"
	if len(lost) > 0 {
		message += ", but " + lost.summary()
	}
	accepted := unless(refused, gatewayv1.RouteConditionAccepted, message)
	if len(refused) > 0 || len(c.invalid) == 0 {
		return accepted, nil
	}
	// The Gateway API prescribes the message's first words.
	partly := holds(gatewayv1.RouteConditionPartiallyInvalid, "Dropped Rule: "+c.invalid.located().summary())
	partly.Reason = reasonUnsupported
	return accepted, []metav1.Condition{partly}
}

func (t *translator) parentsOf(route Route) []*parent {
	var parents []*parent
	for i, ref := range route.Parents {
		if owner, ok := Parent(ref, route.GetNamespace()); ok && slices.Contains(t.parents, owner) {
			p := &parent{ParentReference: ref, owner: owner, field: fmt.Sprintf("spec.parentRefs[%d]", i)}
			t.selectListeners(p, route)
			parents = append(parents, p)
		}
	}
	return parents
}

// selectListeners narrows the listeners down in steps. The step that leaves none gives the reason.
func (t *translator) selectListeners(p *parent, route Route) {
	steps := []struct {
		keeps   func(*listener) bool
		reason  gatewayv1.RouteConditionReason
		message string
	}{{
		func(l *listener) bool { return l.owner == p.owner && !l.crowdedOut },
		gatewayv1.RouteReasonNoMatchingParent, "no listener is attached to a Gateway: correct what its status names",
	}, {
		func(l *listener) bool {
			return ptr.Deref(p.SectionName, l.Name) == l.Name && ptr.Deref(p.Port, l.Port) == l.Port
		},
		gatewayv1.RouteReasonNoMatchingParent, "no listener has this sectionName and port: correct them, or leave them out",
	}, {
		func(l *listener) bool { return slices.Contains(l.kinds, route.Kind) },
		gatewayv1.RouteReasonNotAllowedByListeners, fmt.Sprintf("no listener takes a %s: check its protocol and allowedRoutes.kinds", route.Kind),
	}, {
		func(l *listener) bool { return t.selects(l.namespaces, l.owner.Namespace, route.GetNamespace()) },
		gatewayv1.RouteReasonNotAllowedByListeners, fmt.Sprintf(
			"no listener takes routes from namespace %s: add it to allowedRoutes.namespaces", route.GetNamespace()),
	}, {
		func(l *listener) bool { return len(intersect(l.out.Host, route.hostnames)) > 0 },
		gatewayv1.RouteReasonNoMatchingListenerHostname,
		"no listener's hostname matches one of the route's: correct spec.hostnames, or add a listener",
	}}
	p.listeners = slices.Clone(t.listeners)
	for _, step := range steps {
		p.listeners = slices.DeleteFunc(p.listeners, func(l *listener) bool { return !step.keeps(l) })
		if len(p.listeners) == 0 {
			p.refused.warnf(string(step.reason), p.field, "in %s, %s", p.owner, step.message)
			return
		}
	}
}
