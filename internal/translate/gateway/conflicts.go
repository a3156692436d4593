package gateway

import (
	"fmt"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// settleConflicts finds the listeners whose traffic cannot be told apart. The
// Gateway API lets the earlier object's win, and within one object neither.
func (t *translator) settleConflicts() {
	for i, l := range t.listeners {
		for _, earlier := range t.listeners[:i] {
			if !l.void && !earlier.void && earlier.owner != l.owner {
				l.compare(earlier)
				l.void = len(l.conflicts) > 0
			}
		}
	}
	for _, l := range t.listeners {
		for _, other := range t.listeners {
			if !l.void && !other.void {
				l.compare(other)
			}
		}
	}
}

func (l *listener) sharesPort(other *listener) bool {
	a, b := l.out, other.out
	return a.Port == b.Port && a.Protocol != "" && b.Protocol != "" && a.Protocol.Transport() == b.Protocol.Transport()
}

// compare notes what keeps l's traffic from being told apart from other's.
func (l *listener) compare(other *listener) {
	switch a, b := l.out, other.out; {
	case l == other || !l.sharesPort(other):
	case a.Protocol != b.Protocol && (!beginsWithTLS(a.Protocol) || !beginsWithTLS(b.Protocol)):
		l.conflicts.warnf(string(gatewayv1.ListenerReasonProtocolConflict), l.field+".port",
			"%s has port %d too, for protocol %s: give one of them another port", l.describe(other), l.Port, other.Protocol)
	case a.Host == b.Host:
		l.conflicts.warnf(string(gatewayv1.ListenerReasonHostnameConflict), l.field+".hostname",
			"%s has %s on port %d too: give one of them another hostname or port", l.describe(other), describeHost(a.Host), l.Port)
	case beginsWithTLS(a.Protocol) && overlap(a.Host, b.Host):
		l.overlaps = other
	}
}

// describe names another listener to l's owner, who may not know other tenants' objects.
func (l *listener) describe(other *listener) string {
	switch {
	case l.owner == other.owner:
		return fmt.Sprintf("listener %q", other.Name)
	case other.owner.Kind == KindGateway:
		return "a listener of the Gateway"
	}
	return "a listener of one of the Gateway's ListenerSets"
}

func beginsWithTLS(p towlinev1.ListenerProtocol) bool {
	return p.TerminatesTLS() || p == towlinev1.ListenPassthrough
}
