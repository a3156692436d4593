package wire

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/internal/contract/names"
)

const (
	// EgressPoolSize is how many Pods the egress pool has, and how many devices each wide egress.
	EgressPoolSize = 2
	// MaxReportedPeers bounds Entry.Peers. The operator gives addresses to fewer.
	MaxReportedPeers = 10000
	// PeerServices selects the Services, in the operator's namespace, that each lead to one peer.
	PeerServices = names.LabelParentType + "=" + names.ParentPeer
	// AnnotationPeer has the peer's name on such a Service, as Entry.Peers spells it.
	AnnotationPeer = "towline.dev/peer"
)

// PeerPort is a port of a peer, and where the egress pool's Pods listen for it.
type PeerPort struct {
	Peer          string
	Protocol      corev1.Protocol
	Port, PodPort int32
}

// PeerPortsOf reads one of the PeerServices. All wide egress shares it, so
// the source of a flow decides which device carries it, if any.
func PeerPortsOf(svc *corev1.Service) (ports []PeerPort) {
	peer := svc.Annotations[AnnotationPeer]
	if peer == "" {
		return nil
	}
	for _, p := range svc.Spec.Ports {
		ports = append(ports, PeerPort{Peer: peer, Protocol: p.Protocol, Port: p.Port, PodPort: p.TargetPort.IntVal})
	}
	return ports
}
