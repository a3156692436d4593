package translate

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
)

// destination is a Service that traffic is sent to, and its endpoints.
type destination struct {
	svc    *corev1.Service
	slices []discoveryv1.EndpointSlice
}

func newDestination(svc *corev1.Service, c Cluster) destination {
	return destination{svc: svc, slices: c.EndpointSlices(svc.Namespace, svc.Name)}
}

func (d destination) headless() bool { return d.svc.Spec.ClusterIP == corev1.ClusterIPNone }

// clusterIP is the primary one. It serves both tailnet families, because the
// proxy opens a connection of its own.
func (d destination) clusterIP() (netip.Addr, bool) {
	ip, err := netip.ParseAddr(d.svc.Spec.ClusterIP)
	return ip, err == nil
}

// addresses gives the ip:port pairs to dial for one of the Service's ports,
// and whether no ready endpoint is behind it.
func (d destination) addresses(port corev1.ServicePort) (addresses []string, down bool) {
	ready := d.ready(func(slice discoveryv1.EndpointSlice) (uint16, bool) { return targetPort(slice, port) })
	if ip, ok := d.clusterIP(); ok {
		return []string{netip.AddrPortFrom(ip, uint16(port.Port)).String()}, len(ready) == 0
	}
	for _, endpoint := range ready {
		addresses = append(addresses, endpoint.String())
	}
	return addresses, len(ready) == 0
}

// hosts gives the addresses of the ready endpoints, whatever their ports.
func (d destination) hosts() []string {
	var hosts []string
	for _, endpoint := range d.ready(func(discoveryv1.EndpointSlice) (uint16, bool) { return 0, true }) {
		hosts = append(hosts, endpoint.Addr().String())
	}
	return hosts
}

// ready lists, in order, the ready endpoints of the slices for which portIn
// finds a port. It keeps to one family, the Service's primary if that has
// any, so that a dual-stack Pod counts once.
func (d destination) ready(portIn func(discoveryv1.EndpointSlice) (uint16, bool)) []netip.AddrPort {
	families := d.svc.Spec.IPFamilies
	primaryIs6 := len(families) > 0 && families[0] == corev1.IPv6Protocol
	var primary, secondary []netip.AddrPort
	for _, slice := range d.slices {
		port, ok := portIn(slice)
		if !ok {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			switch ip, ok := readyAddress(endpoint); {
			case !ok:
			case ip.Is6() == primaryIs6:
				primary = append(primary, netip.AddrPortFrom(ip, port))
			default:
				secondary = append(secondary, netip.AddrPortFrom(ip, port))
			}
		}
	}
	if len(primary) == 0 {
		primary = secondary
	}
	slices.SortFunc(primary, netip.AddrPort.Compare)
	return slices.Compact(primary)
}

// readyAddress follows the EndpointSlice API: unknown readiness counts as
// ready, and only the first address has a meaning.
func readyAddress(endpoint discoveryv1.Endpoint) (netip.Addr, bool) {
	if ready := endpoint.Conditions.Ready; (ready != nil && !*ready) || len(endpoint.Addresses) == 0 {
		return netip.Addr{}, false
	}
	ip, err := netip.ParseAddr(endpoint.Addresses[0])
	return ip.Unmap(), err == nil && ip.IsGlobalUnicast()
}

// targetPort finds a Service port in a slice. Slices carry the Service port's
// name with the number that its targetPort resolved to on their Pods.
func targetPort(slice discoveryv1.EndpointSlice, port corev1.ServicePort) (uint16, bool) {
	for _, p := range slice.Ports {
		if deref(p.Name) == port.Name && cmp.Or(deref(p.Protocol), corev1.ProtocolTCP) == protocolOf(port) && isPort(deref(p.Port)) {
			return uint16(*p.Port), true
		}
	}
	return 0, false
}

func protocolOf(port corev1.ServicePort) corev1.Protocol {
	return cmp.Or(port.Protocol, corev1.ProtocolTCP)
}

func isPort(n int32) bool { return n >= 1 && n <= 65535 }

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
