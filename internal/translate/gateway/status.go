package gateway

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
)

// Standing is how far a Gateway's proxies have come.
type Standing struct {
	// Confirmed is true while a live proxy serves the Translation's Routing,
	// under the identity that is asked for or an earlier one.
	Confirmed bool
	// Blocked says why the Gateway cannot have the identity that it asks for.
	Blocked *towlinev1.Problem
	// Problem is the first thing that is wrong, or that is being waited for.
	Problem *towlinev1.Problem
	// Identity is the status of the Exposure whose addresses are shown, or nil.
	Identity *towlinev1.ExposureStatus
}

// Status gives the Gateway's status. Its conditions have no time or generation.
func (t *Translation) Status(s Standing) gatewayv1.GatewayStatus {
	status := gatewayv1.GatewayStatus{Conditions: []metav1.Condition{t.accepted(), t.programmed(s)}}
	status.Conditions, status.AttachedListenerSets = slices.Concat(status.Conditions, t.tlsConditions(), t.routesServed()), t.attachedSets()
	if identity := s.Identity; identity != nil {
		for _, address := range identity.Addresses {
			status.Addresses = append(status.Addresses, gatewayv1.GatewayStatusAddress{Type: new(gatewayv1.IPAddressType), Value: address})
		}
		status.Addresses = append(status.Addresses,
			gatewayv1.GatewayStatusAddress{Type: new(gatewayv1.HostnameAddressType), Value: identity.FQDN})
	}
	for _, l := range t.own {
		status.Listeners = append(status.Listeners, l.status(s.Confirmed, status.Conditions[1].Message))
	}
	return status
}

func (t *Translation) accepted() metav1.Condition {
	const condition = gatewayv1.GatewayConditionAccepted
	for _, f := range t.Findings {
		switch reason := gatewayv1.GatewayConditionReason(f.Reason); {
		case f.Level != translate.Error, reason == gatewayv1.GatewayReasonAddressNotUsable:
		case reason == gatewayv1.GatewayReasonListenersNotValid && slices.ContainsFunc(t.own, (*listener).accepted):
			// It lacks only what it refers to, such as a certificate.
		case slices.Contains(refusals, reason):
			return fails(condition, reason, f.Message)
		default:
			return fails(condition, gatewayv1.GatewayReasonInvalid, f.Message)
		}
	}
	var invalid []gatewayv1.SectionName
	for _, l := range t.own {
		if !l.served() {
			invalid = append(invalid, l.Name)
		}
	}
	accepted := holds(condition, "Towline serves the Gateway")
	if len(invalid) > 0 {
		accepted.Reason = string(gatewayv1.GatewayReasonListenersNotValid)
		accepted.Message = fmt.Sprintf("every listener is valid but %q, for the reasons in status.listeners", invalid)
	}
	otherReason := func(f translate.Finding) bool { return f.Reason != reasonIgnored }
	if ignored := slices.DeleteFunc(slices.Clone(t.Findings), otherReason); len(ignored) > 0 {
		accepted.Message += "; " + faults(ignored).summary()
	}
	return accepted
}

// refusals are the Gateway API's reasons for not accepting a Gateway, besides Invalid.
var refusals = []gatewayv1.GatewayConditionReason{
	gatewayv1.GatewayReasonListenersNotValid, gatewayv1.GatewayReasonUnsupportedAddress, gatewayv1.GatewayReasonInvalidParameters,
}

func (t *Translation) programmed(s Standing) metav1.Condition {
	const condition = gatewayv1.GatewayConditionProgrammed
	switch err, closed := t.Err(), shutOut(t.Findings); {
	case err != nil && err.Reason == string(gatewayv1.GatewayReasonAddressNotUsable):
		return fails(condition, err.Reason, err.Message)
	case err != nil:
		return fails(condition, gatewayv1.GatewayReasonInvalid, err.Message)
	case len(closed) > 0:
		return fails(condition, gatewayv1.GatewayReasonInvalid, closed.summary())
	case s.Blocked != nil && s.Blocked.Severity == towlinev1.Failure:
		return fails(condition, gatewayv1.GatewayReasonAddressNotAssigned, s.Blocked.Message)
	case s.Blocked != nil:
		return fails(condition, gatewayv1.GatewayReasonPending, s.Blocked.Message)
	case s.Confirmed && s.Identity != nil:
		message := "serving as " + s.Identity.FQDN
		if s.Problem != nil {
			message += "; " + s.Problem.Message
		}
		return holds(condition, message)
	case !s.Problem.Blocks():
		return fails(condition, gatewayv1.GatewayReasonPending, "waiting for the proxy to confirm that it serves")
	case s.Problem.Severity == towlinev1.Waiting:
		return fails(condition, gatewayv1.GatewayReasonPending, s.Problem.Message)
	case s.Identity == nil:
		return fails(condition, gatewayv1.GatewayReasonAddressNotAssigned, s.Problem.Message)
	}
	return fails(condition, gatewayv1.GatewayReasonNoResources, s.Problem.Message)
}

// status describes the listener. standing is the message of the Gateway's condition Programmed.
func (l *listener) status(confirmed bool, standing string) gatewayv1.ListenerStatus {
	programmed := holds(gatewayv1.ListenerConditionProgrammed, "a proxy serves the listener")
	if !l.served() {
		programmed = fails(programmed.Type, gatewayv1.ListenerReasonInvalid, l.problems().summary())
		if len(l.conflicts) > 0 && l.owner.Kind == KindListenerSet {
			programmed.Reason = l.conflicts[0].Reason
		}
	} else if !confirmed {
		programmed = fails(programmed.Type, gatewayv1.ListenerReasonPending, standing)
	}
	conflicted := fails(gatewayv1.ListenerConditionConflicted, gatewayv1.ListenerReasonNoConflicts, "no other listener takes its traffic")
	if len(l.conflicts) > 0 {
		conflicted = holds(conflicted.Type, l.conflicts.summary())
		conflicted.Reason = l.conflicts[0].Reason
	}
	resolved := allResolved
	if len(l.notes) > 0 {
		resolved += ", but " + l.notes.summary()
	}
	status := gatewayv1.ListenerStatus{Name: l.Name, AttachedRoutes: l.attached,
		SupportedKinds: []gatewayv1.RouteGroupKind{}, Conditions: []metav1.Condition{
			unless(slices.Concat(l.refused, l.conflicts), gatewayv1.ListenerConditionAccepted, "the listener is valid"),
			unless(l.unresolved, gatewayv1.ListenerConditionResolvedRefs, resolved),
			conflicted, programmed,
		}}
	if l.overlaps != nil {
		overlapping := holds(gatewayv1.ListenerConditionOverlappingTLSConfig, fmt.Sprintf(
			"its hostnames overlap with those of %s: a request on a connection to the wrong one gets 421, and clients then connect again",
			l.describe(l.overlaps)))
		overlapping.Reason = string(gatewayv1.ListenerReasonOverlappingHostnames)
		status.Conditions = append(status.Conditions, overlapping)
	}
	for _, kind := range l.kinds {
		status.SupportedKinds = append(status.SupportedKinds,
			gatewayv1.RouteGroupKind{Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: gatewayv1.Kind(kind)})
	}
	return status
}
