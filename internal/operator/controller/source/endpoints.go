package source

import (
	"net"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// setSpec edits a stored Exposure. Pods that come and go leave it ready, and anything else waits for the proxies.
func setSpec(e *towlinev1.Exposure, next towlinev1.ExposureSpec) {
	switch {
	case equality.Semantic.DeepEqual(e.Spec, next):
	case onlyEndpointsDiffer(&e.Spec, &next):
		e.MarkEndpointChange()
	default:
		e.MarkEdit()
	}
	e.Spec = next
}

// onlyEndpointsDiffer is false if a backend gets its first address or loses its last, as that is how one is opened and closed.
func onlyEndpointsDiffer(a, b *towlinev1.ExposureSpec) bool {
	a, b = withoutEndpoints(a), withoutEndpoints(b)
	if a.Forward != nil && b.Forward != nil {
		// Only a headless Service has several hosts. A single one may be an ExternalName.
		if x, y := len(a.Forward.Hosts), len(b.Forward.Hosts); min(x, y) > 0 && max(x, y) > 1 {
			a.Forward.Hosts = b.Forward.Hosts
		}
	}
	return equality.Semantic.DeepEqual(a, b)
}

func withoutEndpoints(spec *towlinev1.ExposureSpec) *towlinev1.ExposureSpec {
	spec = spec.DeepCopy()
	if spec.WideEgress != nil {
		spec.WideEgress.Callers = nil
	}
	if spec.Forward != nil {
		for i := range spec.Forward.Ports {
			port := &spec.Forward.Ports[i]
			port.Addresses, port.Endpoints = portsOf(port.Addresses), nil
		}
	}
	if spec.HTTP != nil && spec.HTTP.Site != nil {
		for name, backend := range spec.HTTP.Site.Backends {
			backend.Addresses, backend.Endpoints = portsOf(backend.Addresses), nil
			// A Gateway is in order whatever its routes lead to.
			backend.Down = backend.Down && spec.Source.Kind != towlinev1.SourceGateway
			spec.HTTP.Site.Backends[name] = backend
		}
	}
	return spec
}

// portsOf gives the distinct ports of ip:port pairs.
func portsOf(addresses []string) (ports []string) {
	for _, address := range addresses {
		_, port, _ := net.SplitHostPort(address) // The translation wrote them.
		ports = append(ports, port)
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}
