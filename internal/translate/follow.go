package translate

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Follow brings the backend addresses of an earlier translation up to date,
// and changes nothing else. While an object is invalid its last valid form
// keeps serving, and must neither lose Pods that are replaced nor send traffic
// to an address that has since been given to someone else.
func Follow(spec *towlinev1.ExposureSpec, c Cluster) {
	switch {
	case spec.HTTP != nil:
		for i := range spec.HTTP.Routes {
			followBackend(&spec.HTTP.Routes[i].Backend, spec.Source.Namespace, c)
		}
	case spec.Forward != nil:
		if svc := c.Service(spec.Source.Namespace, spec.Source.Name); svc != nil {
			followForward(spec, svc, c)
		}
	}
}

func followBackend(backend *towlinev1.Backend, namespace string, c Cluster) {
	if backend.Port == 0 {
		return // It never led anywhere.
	}
	ref := networkingv1.IngressServiceBackend{Name: backend.Service, Port: networkingv1.ServiceBackendPort{Number: backend.Port}}
	now, err := resolveBackend(namespace, networkingv1.IngressBackend{Service: &ref}, c)
	backend.Addresses, backend.Down = now.Addresses, now.Down || err != nil
}

// followForward opens no port that was not open before.
func followForward(spec *towlinev1.ExposureSpec, svc *corev1.Service, c Cluster) {
	now, forward := (&report{form: FormService}).forward(svc, c), spec.Forward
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
