package translate

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

// maxExternalAddresses bounds the addresses of one ExternalName backend.
const maxExternalAddresses = 64

// ErrUnresolved is wrapped by the error for an ExternalName that leads nowhere.
var ErrUnresolved = errors.New("has no address that a proxy may dial: correct spec.externalName")

// resolveIngressBackend is resolveBackend, and follows an ExternalName too.
func resolveIngressBackend(namespace string, backend networkingv1.IngressBackend, c Cluster, tenants Tenants) (towlinev1.Backend, error) {
	var svc *corev1.Service
	ref := backend.Service
	if ref != nil {
		svc = c.Service(namespace, ref.Name)
	}
	if svc == nil || svc.Spec.Type != corev1.ServiceTypeExternalName {
		return resolveBackend(namespace, backend, c)
	}
	port, err := findPort(WithImpliedPort(svc, corev1.ProtocolTCP, ref.Port.Number), ref.Port)
	if err != nil {
		return towlinev1.Backend{}, err
	}
	found, err := ExternalBackend(svc, port, c, tenants)
	found.Namespace, found.Protocol = "", backendProtocol(port, ref.Port)
	return found, err
}

// WithImpliedPort gives an ExternalName that lists no ports, as most do not, the one that is asked of it.
func WithImpliedPort(svc *corev1.Service, protocol corev1.Protocol, port int32) *corev1.Service {
	if svc.Spec.Type != corev1.ServiceTypeExternalName || len(svc.Spec.Ports) > 0 || !isPort(port) {
		return svc
	}
	svc = svc.DeepCopy()
	svc.Spec.Ports = []corev1.ServicePort{{Protocol: protocol, Port: port}}
	return svc
}

// ExternalBackend is ServiceBackend for an ExternalName. It leaves out the addresses that an exposed one could not use.
func ExternalBackend(svc *corev1.Service, port corev1.ServicePort, c Cluster, tenants Tenants) (towlinev1.Backend, error) {
	if tenants.of(svc.Namespace).restrict() {
		return towlinev1.Backend{}, fmt.Errorf(
			"namespace %s has limits in the Helm value tenants, so its Service %q of type ExternalName, which can lead anywhere, is no backend: "+
				"use a Service that selects its own Pods", svc.Namespace, svc.Name)
	}
	name := names.CanonicalDNS(svc.Spec.ExternalName)
	what := fmt.Sprintf("externalName %q of Service %q", clip(name), svc.Name)
	if err := newFence(c).checkOwners(what, svc.Namespace, servicesNamed(name, c)); err != nil {
		return towlinev1.Backend{}, err
	}
	found := towlinev1.Backend{Service: svc.Name, Namespace: svc.Namespace, Port: port.Port}
	addrs, known := externalAddresses(name, c)
	var refusal error
	for _, addr := range addrs {
		if err := newFence(c).checkAddress(what, svc.Namespace, addr, nil); err != nil {
			refusal = cmp.Or(refusal, err)
		} else {
			found.Addresses = append(found.Addresses, netip.AddrPortFrom(addr, uint16(port.Port)).String())
		}
	}
	if known && len(found.Addresses) == 0 {
		return towlinev1.Backend{}, cmp.Or(refusal, fmt.Errorf("%s %w", what, ErrUnresolved))
	}
	return found, nil
}

// externalAddresses gives a name's addresses in order. They are of one family, the first that the resolver offers.
func externalAddresses(name string, c Cluster) (addrs []netip.Addr, known bool) {
	found, known := lookUpExternal(name, c)
	for _, addr := range found {
		if addr = addr.Unmap(); addr.IsGlobalUnicast() && addr.Zone() == "" && (addrs == nil || addr.Is4() == addrs[0].Is4()) {
			addrs = append(addrs, addr)
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	addrs = slices.Compact(addrs)
	return addrs[:min(len(addrs), maxExternalAddresses)], known
}

// lookUpExternal asks DNS only for what the cluster's objects do not say.
func lookUpExternal(name string, c Cluster) (addrs []netip.Addr, known bool) {
	if addr, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{addr}, true
	}
	for _, named := range servicesNamed(name, c) {
		if svc := c.Service(named.Namespace, named.Name); svc != nil && strings.HasPrefix(name, named.Name+"."+named.Namespace) {
			if addr, ok := (destination{svc: svc}).clusterIP(); ok {
				return []netip.Addr{addr}, true
			}
		}
	}
	return c.LookUp(name)
}
