package wide

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

// spec is one version of an Exposure. It is replaced, never edited.
type spec struct {
	towlinev1.WideEgress
	// pods are the callers by address, each with its namespace.
	pods          map[netip.Addr]string
	healthAddress string
}

func readSpec(obj *towlinev1.Exposure) *spec {
	s := &spec{WideEgress: *obj.Spec.WideEgress, pods: map[netip.Addr]string{}, healthAddress: wire.EgressHealthAddress(obj)}
	for _, caller := range s.Callers {
		for _, text := range caller.Addresses {
			if addr, err := netip.ParseAddr(text); err == nil {
				s.pods[addr.Unmap()] = obj.Spec.Source.Namespace + "/" + caller.Pod
			}
		}
	}
	return s
}

func (s *spec) allowsPort(network l4.Network, port uint16) bool {
	protocol := corev1.ProtocolTCP
	if network == l4.UDP {
		protocol = corev1.ProtocolUDP
	}
	return port != 0 && s.AllowsPort(protocol, int32(port))
}

func (s *spec) matchesPeer(peer node.Peer) bool {
	return slices.ContainsFunc(s.To, func(t towlinev1.EgressTarget) bool { return t.MatchesPeer(peer.Name, peer.Tags) })
}

func (s *spec) matchesName(name string) bool {
	return slices.ContainsFunc(s.To, func(t towlinev1.EgressTarget) bool { return t.MatchesName(name) })
}

func (s *spec) contains(addr netip.Addr) bool {
	return slices.ContainsFunc(s.To, func(t towlinev1.EgressTarget) bool { return t.Contains(addr) })
}
