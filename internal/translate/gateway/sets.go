package gateway

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
)

// maxSetsSize bounds the listeners of all of a Gateway's ListenerSets, as its Exposure stores them.
const maxSetsSize = 128 << 10

// maxCrowdedOut bounds the listeners that keep their hosts though their ListenerSets pass maxSetsSize.
const maxCrowdedOut = 256

// SetSignature begins the message of a ListenerSet's condition Accepted, as its status names no controller.
const SetSignature = "Towline "

// SetReport is where a ListenerSet stands with the Gateway.
type SetReport struct {
	Set *gatewayv1.ListenerSet
	// Findings are about its annotations.
	Findings []translate.Finding

	// refused is set if nothing of it is served, and it then has no listeners.
	refused   faults
	listeners []*listener
}

// Ref names the ListenerSet.
func (r *SetReport) Ref() Ref { return RefTo(KindListenerSet, r.Set) }

// Faults gives what its conditions, and those of its listeners, sum up.
func (r *SetReport) Faults() []translate.Finding {
	all := slices.Clone(r.refused)
	for _, l := range r.listeners {
		all = append(all, l.findings()...)
	}
	return all
}

// SetParent gives the Gateway that a ListenerSet names, if it names one.
func SetParent(set *gatewayv1.ListenerSet) (Ref, bool) {
	ref := set.Spec.ParentRef
	parent, ok := Parent(gatewayv1.ParentReference{Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}, set.Namespace)
	return parent, ok && parent.Kind == KindGateway
}

// readSets adds the listeners of the ListenerSets, from the oldest, which wins a conflict.
func (t *translator) readSets() {
	gateway, room, places := RefTo(KindGateway, t.gateway), maxSetsSize, maxCrowdedOut
	allowed := ptr.Deref(ptr.Deref(t.gateway.Spec.AllowedListeners, gatewayv1.AllowedListeners{}).Namespaces, gatewayv1.ListenerNamespaces{})
	from := ptr.Deref(allowed.From, gatewayv1.NamespacesFromNone)
	selector, fault := readSelector("allowedListeners.namespaces", from, allowed.Selector)
	if fault != "" && from != gatewayv1.NamespacesFromNone {
		t.findings.warnf(reasonIgnored, "spec.allowedListeners", "no ListenerSet can attach: %s", fault)
	}
	for _, set := range slices.SortedFunc(slices.Values(t.cluster.ListenerSets(gateway.Key())), byAge) {
		if set.DeletionTimestamp != nil {
			continue
		}
		r := &SetReport{Set: set}
		if t.Sets = append(t.Sets, r); !t.selects(selector, gateway.Namespace, set.Namespace) {
			r.refused.warnf(string(gatewayv1.ListenerSetReasonNotAllowed), "spec.parentRef",
				"%s takes no ListenerSets from namespace %s: add that to its spec.allowedListeners", gateway, set.Namespace)
			continue
		}
		size, protects := t.readSet(r)
		if size > room {
			r.refused.warnf(string(gatewayv1.ListenerEntryReasonTooManyListeners), "spec.listeners",
				"with this one, the ListenerSets of %s would pass the limit of %d KiB: move some to another Gateway", gateway, maxSetsSize>>10)
			if protects {
				places -= t.keepHosts(r, places)
			}
			r.listeners = nil
			continue
		}
		room, t.size, t.listeners = room-size, t.size+size, append(t.listeners, r.listeners...)
	}
}

// keepHosts adds up to most listeners of a refused ListenerSet as unserved ones, so that they get stand-ins. It gives their number.
func (t *translator) keepHosts(r *SetReport, most int) (kept int) {
	for _, l := range r.listeners {
		if !l.void && kept < most {
			l.crowdedOut, l.refused = true, slices.Clone(r.refused)
			t.listeners, kept = append(t.listeners, l), kept+1
		}
	}
	return kept
}

// readSet reads an allowed ListenerSet. It gives about the size at which it is stored, and whether it has a guard of its own.
func (t *translator) readSet(r *SetReport) (size int, protects bool) {
	own, findings := translate.RouteGuard(r.Set)
	findings = append(findings, t.resolveAuthenticators(&own, KindListenerSet, r.Set)...)
	guard := translate.JoinGuards(t.guard, own)
	r.Findings = findings
	opensPorts := t.mayOpenPorts(r.Set.Namespace)
	for i, given := range r.Set.Spec.Listeners {
		l := t.readListener(r.Ref(), i, gatewayv1.Listener(given), guard)
		if !opensPorts && !slices.ContainsFunc(t.own, l.sharesPort) {
			l.void = true
			l.refused.warnf(string(gatewayv1.ListenerReasonPortUnavailable), l.field+".port",
				"the Helm value tenants does not allow namespace %s the Gateway's tags or address, so it cannot open port %d: "+
					"use a port of the Gateway's own listeners", r.Set.Namespace, l.Port)
		} else if !opensPorts && l.out.Protocol.TerminatesTLS() && (l.TLS == nil || len(l.TLS.CertificateRefs) == 0) {
			l.void = true
			l.refused.warnf(reasonUnsupported, l.field+".tls.certificateRefs",
				"the Helm value tenants does not allow namespace %s the Gateway's tags or address, so it cannot use the tailnet certificate: "+
					"name one of its own in tls.certificateRefs", r.Set.Namespace)
		}
		stored := l.out
		if !own.Protects() && !own.StatesIdentity() && len(own.PassCapabilities) == 0 {
			stored.Guard = towlinev1.Guard{} // It is the Gateway's, which is stored once.
		}
		r.listeners, size = append(r.listeners, l), size+len(encode(stored))
	}
	return size, own.Protects()
}

// mayOpenPorts reports whether a namespace could have the Gateway's identity for
// itself. The tailnet policy grants by tag and port, so a new port is a new use of the tags.
func (t *translator) mayOpenPorts(namespace string) bool {
	if len(t.defaults.Tenants) == 0 || namespace == t.gateway.Namespace {
		return true
	}
	spec := translate.Gateway(t.gateway, nil, nil, t.cluster, t.defaults).Asked
	spec.Source.Namespace = namespace
	return t.defaults.Tenants.Allow(spec)
}

// SetAccepted gives a ListenerSet's condition Accepted.
func (t *Translation) SetAccepted(r *SetReport) metav1.Condition {
	const condition = gatewayv1.ListenerSetConditionAccepted
	refused := slices.Concat(r.refused, shutOut(r.Findings))
	if !slices.ContainsFunc(r.listeners, (*listener).served) && len(refused) == 0 {
		refused.warnf(string(gatewayv1.ListenerSetReasonListenersNotValid), "spec.listeners", "no listener is valid: see status.listeners")
	}
	if len(refused) == 0 && t.accepted().Status != metav1.ConditionTrue {
		refused.warnf(string(gatewayv1.ListenerSetReasonParentNotAccepted), "spec.parentRef", "the Gateway is not accepted: see its status")
	}
	if len(refused) > 0 {
		return fails(condition, refused[0].Reason, SetSignature+"does not serve the ListenerSet: "+refused.summary())
	}
	return holds(condition, SetSignature+"serves the ListenerSet")
}

// SetStatus gives a ListenerSet's status. It tells nothing of the Gateway's, which may be another tenant's.
func (t *Translation) SetStatus(r *SetReport, s Standing) gatewayv1.ListenerSetStatus {
	const condition, pending = gatewayv1.ListenerSetConditionProgrammed, "no proxy confirms the Gateway's listeners: see its status"
	confirmed := t.programmed(s).Status == metav1.ConditionTrue
	accepted, programmed := t.SetAccepted(r), holds(condition, "a proxy serves the valid listeners")
	if accepted.Status != metav1.ConditionTrue {
		programmed = fails(condition, accepted.Reason, accepted.Message)
	} else if !confirmed {
		programmed = fails(condition, gatewayv1.ListenerSetReasonPending, pending)
	}
	status := gatewayv1.ListenerSetStatus{Conditions: []metav1.Condition{accepted, programmed}}
	for _, l := range r.listeners {
		status.Listeners = append(status.Listeners, gatewayv1.ListenerEntryStatus(l.status(confirmed, pending)))
	}
	return status
}

// attachedSets counts the accepted ListenerSets. It is nil for a Gateway that none names.
func (t *Translation) attachedSets() *int32 {
	if len(t.Sets) == 0 {
		return nil
	}
	var n int32
	for _, r := range t.Sets {
		if t.SetAccepted(r).Status == metav1.ConditionTrue {
			n++
		}
	}
	return &n
}

// DisownedSet gives the status that takes ours back from a ListenerSet, and false if it has another's.
func DisownedSet(set *gatewayv1.ListenerSet) (status gatewayv1.ListenerSetStatus, ours bool) {
	for _, condition := range []gatewayv1.ListenerSetConditionType{
		gatewayv1.ListenerSetConditionAccepted, gatewayv1.ListenerSetConditionProgrammed,
	} {
		status.Conditions = append(status.Conditions, metav1.Condition{Type: string(condition), Status: metav1.ConditionUnknown,
			Reason: string(gatewayv1.ListenerSetReasonPending), Message: "its Gateway is gone, or is another controller's"})
	}
	accepted := meta.FindStatusCondition(set.Status.Conditions, string(gatewayv1.ListenerSetConditionAccepted))
	return status, accepted != nil && strings.HasPrefix(accepted.Message, SetSignature)
}
