package reach

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// backend is a declared port, and the addresses behind it.
type backend struct {
	wire.BackendPort
	targets []Target
}

// backendsOf leaves out mirrors, whose answers nobody sees, and Services
// without a ready endpoint, of which the operator knows.
func backendsOf(spec towlinev1.ExposureSpec) (all []backend) {
	seen := map[wire.BackendPort]bool{}
	for port, b := range wire.BackendPorts(spec) {
		if seen[port] || b.Down {
			continue
		}
		seen[port] = true
		if targets := targetsOf(port, b, spec.Egress != nil || spec.WideEgress != nil); len(targets) > 0 {
			all = append(all, backend{port, targets})
		}
	}
	return all
}

func targetsOf(port wire.BackendPort, b towlinev1.Backend, egress bool) (targets []Target) {
	if port.Protocol != corev1.ProtocolTCP && port.Protocol != corev1.ProtocolUDP {
		return nil
	}
	network := strings.ToLower(string(port.Protocol))
	if egress {
		return []Target{OnPort(network, uint16(port.Port))}
	}
	for _, text := range slices.Concat(b.Addresses, b.Endpoints) {
		if address, err := netip.ParseAddrPort(text); err == nil { // The handler reports a faulty one.
			targets = append(targets, Target{network, address})
		}
	}
	return targets
}
