package source

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
)

// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingresses,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingresses/status,verbs=patch

var ingressKind = kind[*networkingv1.Ingress]{
	name: towlinev1.SourceIngress, empty: &networkingv1.Ingress{}, show: showIngress, annotated: true,
	translate: func(ing *networkingv1.Ingress, c *cachedCluster) translate.Result {
		return translate.Ingress(ing, c, c.defaults)
	},
}

// foreign is true for an Ingress of a second install, which uses the same finalizers.
func (c *cachedCluster) foreign(obj client.Object) bool {
	ing, isIngress := obj.(*networkingv1.Ingress)
	if !isIngress || ptr.Deref(ing.Spec.IngressClassName, c.defaults.IngressClass) == c.defaults.IngressClass {
		return false
	}
	class := c.IngressClass(*ing.Spec.IngressClassName)
	return class != nil && class.Spec.Controller == names.IngressController
}

func showIngress(ing *networkingv1.Ingress, o outcome) {
	entries := &ing.Status.LoadBalancer.Ingress
	switch {
	case o.published() != nil:
		*entries = []networkingv1.IngressLoadBalancerIngress{{Hostname: o.current.Status.FQDN, Ports: ingressPorts(o.current)}}
		// external-dns makes A and AAAA records of these, in place of a CNAME that only MagicDNS could follow.
		if len(domainsHeld(o.current)) > 0 {
			for _, address := range o.current.Status.Addresses {
				*entries = append(*entries, networkingv1.IngressLoadBalancerIngress{IP: address, Ports: ingressPorts(o.current)})
			}
		}
	case o.Form != translate.FormNone:
		*entries = nil
	default:
		// Another controller may serve it by now, so only our entry goes.
		*entries = slices.DeleteFunc(*entries, func(entry networkingv1.IngressLoadBalancerIngress) bool {
			return o.wasOurs(entry.Hostname) || o.wasOurs(entry.IP)
		})
	}
}

func ingressPorts(e *towlinev1.Exposure) []networkingv1.IngressPortStatus {
	var ports []networkingv1.IngressPortStatus
	if e.Status.CertificateExpiry != nil {
		ports = append(ports, networkingv1.IngressPortStatus{Protocol: corev1.ProtocolTCP, Port: 443})
	}
	if e.Spec.HTTP != nil && e.Spec.HTTP.PlainMode() != "" {
		ports = append(ports, networkingv1.IngressPortStatus{Protocol: corev1.ProtocolTCP, Port: 80})
	}
	return ports
}

// wasOurs reports whether a name or address belongs to a retired Exposure.
func (o outcome) wasOurs(nameOrAddress string) bool {
	return nameOrAddress != "" && slices.ContainsFunc(o.retired, func(e *towlinev1.Exposure) bool {
		return e.Status.FQDN == nameOrAddress || slices.Contains(e.Status.Addresses, nameOrAddress)
	})
}
