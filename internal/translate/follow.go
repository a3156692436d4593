package translate

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/names"
)

// Follow brings the backend addresses of an earlier translation up to date,
// and changes nothing else. While an object is invalid its last valid form
// keeps serving, and must neither lose Pods that are replaced nor send traffic
// to an address that has since been given to someone else.
func Follow(spec *towlinev1.ExposureSpec, c Cluster) {
	switch {
	case spec.HTTP != nil:
		for backend := range spec.HTTP.Backends() {
			followBackend(backend, cmp.Or(backend.Namespace, spec.Source.Namespace), corev1.ProtocolTCP, c)
		}
		for _, l := range spec.HTTP.Listeners() {
			followUDP(l, spec.Source.Namespace, c)
		}
	case spec.Forward != nil:
		if svc := c.Service(spec.Source.Namespace, spec.Source.Name); svc != nil {
			followForward(spec, svc, c)
		}
	}
}

// followUDP looks again at a UDP listener's backends, whose ports are UDP too.
func followUDP(l towlinev1.Listener, namespace string, c Cluster) {
	if l.Protocol != towlinev1.ListenUDP {
		return
	}
	for _, rule := range l.Rules {
		for i := range rule.Targets {
			backend := &rule.Targets[i].Backend
			followBackend(backend, cmp.Or(backend.Namespace, namespace), corev1.ProtocolUDP, c)
		}
	}
}

func followBackend(backend *towlinev1.Backend, namespace string, protocol corev1.Protocol, c Cluster) {
	if backend.Port == 0 {
		return // It never led anywhere.
	}
	backend.Addresses, backend.Down = nil, true
	svc := c.Service(namespace, backend.Service)
	if svc == nil {
		return
	}
	dest := newDestination(svc, c)
	_, hasIP := dest.clusterIP()
	for _, port := range svc.Spec.Ports {
		if port.Port == backend.Port && protocolOf(port) == protocol && (hasIP || dest.headless()) {
			backend.Addresses, backend.Down = dest.addresses(port)
		}
	}
}

// followForward opens no port that was not open before.
func followForward(spec *towlinev1.ExposureSpec, svc *corev1.Service, c Cluster) {
	forward := spec.Forward
	var now *towlinev1.Forward
	if svc.Spec.Type == corev1.ServiceTypeExternalName {
		now = withoutNewName(forward, svc.Spec.ExternalName)
	} else {
		now = (&report{form: FormService}).forward(svc, c)
	}
	for i := range forward.Ports {
		port := &forward.Ports[i]
		port.Addresses = nil
		for _, declared := range now.Ports {
			if declared.Protocol == port.Protocol && declared.Port == port.Port {
				port.Addresses = declared.Addresses
			}
		}
	}
	if spec.Device != nil && (len(forward.Hosts) > 0 || len(forward.Ports) == 0) {
		forward.Hosts = now.Hosts
	}
	forward.Down = now.Down
}

// withoutNewName gives what is left of an earlier forward whose Service has an
// external name. A new name is an edit, which may be the very one that was
// refused, so it is never followed. An earlier name stays, and an earlier
// address goes, as it may be someone else's by now.
func withoutNewName(earlier *towlinev1.Forward, externalName string) *towlinev1.Forward {
	hosts := slices.Clone(earlier.Hosts)
	// With ports, the host was a cluster IP, even if the name now spells it.
	if unchanged := len(earlier.Ports) == 0 && slices.Equal(hosts, []string{externalName}); !unchanged {
		hosts = slices.DeleteFunc(hosts, func(host string) bool {
			_, err := netip.ParseAddr(host)
			return err == nil
		})
	}
	return &towlinev1.Forward{Hosts: hosts, Down: len(hosts) == 0}
}

// Shut closes the ways into an earlier translation, from the internet and from
// the cluster, that its object no longer asks for. It opens none.
func Shut(spec *towlinev1.ExposureSpec, obj metav1.Object) {
	if site := spec.HTTP; site != nil {
		site.Funnel = site.Funnel && isOn(obj, names.AnnotationFunnel)
		site.OnPodIP = site.OnPodIP && isOn(obj, names.AnnotationClusterTraffic)
	}
}
