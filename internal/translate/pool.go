package translate

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Pool marks the device in an object's spec, if it has one, for the pool. It
// does not if the object has chosen its own Pod settings, or needs a whole Pod.
func Pool(spec *towlinev1.ExposureSpec, obj metav1.Object, d Defaults) {
	if !d.Pool || spec == nil || spec.Device == nil {
		return
	}
	ownClass := proxyClass(obj, Defaults{}) != "" || spec.Device.ProxyClass != d.ProxyClass
	spec.Device.Pool = !ownClass && sharesPod(spec)
}

// sharesPod reports whether the job takes nothing from the Pod but outgoing
// connections: no port, no firewall rule and no ServiceAccount. What faces the internet shares none.
func sharesPod(spec *towlinev1.ExposureSpec) bool {
	// A private authority of another control plane would be trusted by the whole process.
	if len(spec.Device.Hostnames) != 1 || spec.Tailnet != "" {
		return false
	}
	return spec.Forward != nil || spec.HTTP != nil && spec.HTTP.APIServer == "" && !spec.HTTP.OnPodIP && !spec.HTTP.Funnel
}
