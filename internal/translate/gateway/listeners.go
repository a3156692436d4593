package gateway

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// listener is one of the Gateway's or a ListenerSet's listeners, and what has been found about it.
type listener struct {
	gatewayv1.Listener
	owner Ref
	field string
	out   towlinev1.Listener
	kinds []Kind
	// namespaces selects those whose routes may attach. It is nil for the owner's.
	namespaces labels.Selector

	// These make the conditions Accepted, ResolvedRefs and Conflicted.
	refused, unresolved, conflicts faults
	// notes are worth telling, and leave the conditions as they are.
	notes faults
	// uncertified is set when none of its certificates can be used.
	uncertified bool
	// overlaps is a listener on its port whose TLS hostnames overlap with its own.
	overlaps *listener
	// void is set for one that has no right to its port or hostname, and so keeps them from no other.
	void bool
	// crowdedOut is set for one of a ListenerSet over the size limit. It only keeps its hostname, and takes no routes.
	crowdedOut bool

	attached int32
	claims   map[claim]Ref
	rules    []rankedRule
}

// routeKinds gives the routes that each kind of listener can serve.
var routeKinds = map[towlinev1.ListenerProtocol][]Kind{
	towlinev1.ListenHTTP:        {KindHTTPRoute, KindGRPCRoute},
	towlinev1.ListenHTTPS:       {KindHTTPRoute, KindGRPCRoute},
	towlinev1.ListenTLS:         {KindTLSRoute, KindTCPRoute},
	towlinev1.ListenPassthrough: {KindTLSRoute},
	towlinev1.ListenTCP:         {KindTCPRoute},
	towlinev1.ListenUDP:         {KindUDPRoute},
}

func (l *listener) accepted() bool { return len(l.refused)+len(l.conflicts) == 0 }

func (l *listener) served() bool { return l.accepted() && !l.uncertified && len(l.kinds) > 0 }

func (l *listener) problems() faults { return slices.Concat(l.refused, l.conflicts, l.unresolved) }

// findings word the listener's problems and notes for the object that has it.
func (l *listener) findings() (all faults) {
	for _, f := range slices.Concat(l.problems(), l.notes) {
		all.warnf(f.Reason, f.Field, "listener %q: %s", l.Name, f.Message)
	}
	return all
}

func (t *translator) readListeners() {
	for i, given := range t.gateway.Spec.Listeners {
		t.own = append(t.own, t.readListener(RefTo(KindGateway, t.gateway), i, given, t.guard))
	}
	t.listeners = slices.Clone(t.own)
	t.readSets()
	t.settleConflicts()
	for _, l := range t.own {
		t.findings = append(t.findings, l.findings()...)
	}
	if !slices.ContainsFunc(t.listeners, (*listener).served) {
		cause := "add one"
		if len(t.own) > 0 {
			cause = t.own[0].problems().summary()
		}
		t.findings.errorf(string(gatewayv1.GatewayReasonListenersNotValid), "spec.listeners", "no listener can be served: %s", cause)
	}
}

func (t *translator) readListener(owner Ref, i int, given gatewayv1.Listener, guard towlinev1.Guard) *listener {
	l := &listener{Listener: given, owner: owner, field: fmt.Sprintf("spec.listeners[%d]", i), claims: map[claim]Ref{}}
	l.out = towlinev1.Listener{Name: string(l.Name), Port: l.Port, Host: strings.ToLower(string(ptr.Deref(l.Hostname, anyHost))), Guard: guard}
	l.readProtocol()
	l.fitGuard()
	l.readNamespaces()
	t.readKinds(l)
	t.readTLS(l)
	return l
}

func (l *listener) readProtocol() {
	mode := gatewayv1.TLSModeTerminate
	if l.TLS != nil {
		mode = ptr.Deref(l.TLS.Mode, mode)
	}
	switch {
	case l.Protocol == gatewayv1.TLSProtocolType && mode == gatewayv1.TLSModePassthrough:
		l.out.Protocol = towlinev1.ListenPassthrough
	case mode != gatewayv1.TLSModeTerminate:
		l.refused.warnf(reasonUnsupported, l.field+".tls.mode", "tls.mode is %q: write Terminate, or Passthrough with protocol TLS", mode)
	case slices.Contains([]gatewayv1.ProtocolType{"HTTP", "HTTPS", "TLS", "TCP", "UDP"}, l.Protocol):
		l.out.Protocol = towlinev1.ListenerProtocol(l.Protocol)
	default:
		l.refused.warnf(string(gatewayv1.ListenerReasonUnsupportedProtocol), l.field+".protocol",
			"protocol is %q: write HTTP, HTTPS, TLS, TCP or UDP", l.Protocol)
	}
	if l.Port < 1 || l.Port > 65535 {
		l.refused.warnf(string(gatewayv1.ListenerReasonPortUnavailable), l.field+".port", "port %d is out of range: use 1 to 65535", l.Port)
	}
}

func (l *listener) readNamespaces() {
	if l.AllowedRoutes == nil || l.AllowedRoutes.Namespaces == nil {
		return
	}
	const field = "allowedRoutes.namespaces"
	allowed := l.AllowedRoutes.Namespaces
	var fault string
	if l.namespaces, fault = readSelector(field, ptr.Deref(allowed.From, gatewayv1.NamespacesFromSame), allowed.Selector); fault != "" {
		l.refused.warnf(reasonUnsupported, l.field+"."+field, "%s", fault)
	}
}

// readSelector gives nil for the object's own namespace. With a fault it selects none.
func readSelector(field string, from gatewayv1.FromNamespaces, given *metav1.LabelSelector) (selector labels.Selector, fault string) {
	switch {
	case from == gatewayv1.NamespacesFromSame:
		return nil, ""
	case from == gatewayv1.NamespacesFromAll:
		return labels.Everything(), ""
	case from != gatewayv1.NamespacesFromSelector:
		return labels.Nothing(), fmt.Sprintf("%s.from is %q: write Same, All or Selector", field, from)
	case given == nil:
		return labels.Nothing(), field + " has no selector: add one, or set from to Same or All"
	}
	selector, err := metav1.LabelSelectorAsSelector(given)
	if err != nil {
		return labels.Nothing(), fmt.Sprintf("correct the selector in %s: %.300v", field, err)
	}
	return selector, ""
}

// selects applies the result of readSelector for an object in the namespace own.
func (t *translator) selects(selector labels.Selector, own, namespace string) bool {
	if selector == nil {
		return namespace == own
	}
	_, selectable := selector.Requirements()
	return selectable && (selector.Empty() || t.cluster.Selects(selector, namespace))
}

func (t *translator) readKinds(l *listener) {
	const reason = string(gatewayv1.ListenerReasonInvalidRouteKinds)
	possible := routeKinds[l.out.Protocol]
	installed := slices.DeleteFunc(slices.Clone(possible), func(kind Kind) bool { return !t.cluster.Serves(kind) })
	if len(possible) > 0 && len(installed) == 0 {
		l.unresolved.warnf(reason, l.field+".protocol", "the cluster has no kind %s: install its CRD", possible[0])
		return
	}
	if l.AllowedRoutes == nil || len(l.AllowedRoutes.Kinds) == 0 {
		l.kinds = installed
		return
	}
	for i, given := range l.AllowedRoutes.Kinds {
		switch kind := Kind(given.Kind); {
		case ptr.Deref(given.Group, gatewayv1.GroupName) != gatewayv1.GroupName || !slices.Contains(installed, kind):
			l.unresolved.warnf(reason, fmt.Sprintf("%s.allowedRoutes.kinds[%d]", l.field, i),
				"routes of kind %q cannot attach: list only %q, of group %s", kind, installed, gatewayv1.GroupName)
		case !slices.Contains(l.kinds, kind):
			l.kinds = append(l.kinds, kind)
		}
	}
}
