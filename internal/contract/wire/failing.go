package wire

import (
	"cmp"
	"iter"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Failing is what a replica has found of an Exposure's backends. It holds no
// prose: the operator words it, and only for a backend that the Exposure has.
type Failing struct {
	// Backend is the worst off, and the first in the spec of those.
	Backend BackendPort `json:"backend"`
	Cause   Cause       `json:"cause"`
	// Partly says that some of the traffic for Backend gets through.
	Partly bool `json:"partly,omitempty"`
	// Others counts the further backends that fail, wholly or partly.
	Others int `json:"others,omitempty"`
	// Total says that no backend is known to take traffic.
	Total bool `json:"total,omitempty"`
}

// BackendPort names a backend. A forward's and an egress target's have only a protocol and a port.
type BackendPort struct {
	Namespace string          `json:"namespace,omitempty"`
	Service   string          `json:"service,omitempty"`
	Protocol  corev1.Protocol `json:"protocol"`
	Port      int32           `json:"port"`
}

// Cause is how a backend fails.
type Cause string

const (
	// CauseRefused is a reset of a new connection, or ICMP's "port unreachable" for UDP.
	CauseRefused Cause = "Refused"
	// CauseUnreachable is a connection that timed out or has no route.
	CauseUnreachable Cause = "Unreachable"
	// CauseNotTLS is an answer in the clear to a TLS handshake.
	CauseNotTLS Cause = "NotTLS"
	// CauseUntrusted is a certificate that could not be verified.
	CauseUntrusted Cause = "Untrusted"
	// CauseNoAnswer is a connection on which a request gets no valid answer.
	CauseNoAnswer Cause = "NoAnswer"
)

// BackendPorts gives each declared port to which an Exposure sends its callers, perhaps more than once.
// An egress target's ports come without addresses.
func BackendPorts(spec towlinev1.ExposureSpec) iter.Seq2[BackendPort, towlinev1.Backend] {
	return func(yield func(BackendPort, towlinev1.Backend) bool) {
		more := true
		give := func(protocol corev1.Protocol, b towlinev1.Backend) {
			more = more && yield(BackendPort{b.Namespace, b.Service, cmp.Or(protocol, corev1.ProtocolTCP), b.Port}, b)
		}
		switch {
		case spec.Egress != nil:
			for _, port := range spec.Egress.Ports {
				give(port.Protocol, towlinev1.Backend{Port: port.Port})
			}
		case spec.WideEgress != nil:
			for _, port := range spec.WideEgress.Ports {
				give(port.Protocol, towlinev1.Backend{Port: port.Port})
			}
		case spec.Forward != nil:
			for _, port := range spec.Forward.Ports {
				b := port.Backend()
				b.Port, b.Down = port.Port, spec.Forward.Down
				give(port.Protocol, b)
			}
		case spec.HTTP != nil:
			for _, listener := range spec.HTTP.Listeners() {
				listenerBackends(listener, give)
			}
			for _, authenticator := range spec.HTTP.Authenticators() {
				give(corev1.ProtocolTCP, authenticator.Backend)
			}
		}
	}
}

func listenerBackends(listener towlinev1.Listener, give func(corev1.Protocol, towlinev1.Backend)) {
	protocol := corev1.ProtocolTCP
	if listener.Protocol == towlinev1.ListenUDP {
		protocol = corev1.ProtocolUDP
	}
	for _, rule := range listener.Rules {
		for _, target := range rule.Targets {
			if target.Weight > 0 && target.Backend.Service != "" {
				give(protocol, target.Backend)
			}
		}
	}
}
