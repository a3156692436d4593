package translate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// checkExternalName refuses an exposed ExternalName in a namespace with
// limits, since the name may be that of another tenant's Service.
func (r *report) checkExternalName(svc *corev1.Service, tenants Tenants) {
	if svc.Spec.Type == corev1.ServiceTypeExternalName && tenants.of(svc.Namespace).restrict() {
		r.invalidf("spec.type", "namespace %s has limits in the Helm value tenants, so it may not expose a Service of type ExternalName, which can lead into another namespace: "+
			"expose a Service that selects its own Pods, or have this one made in a namespace without limits", svc.Namespace)
	}
}

// restrict reports whether any list forbids something.
func (l Limits) restrict() bool {
	return slices.ContainsFunc([][]string{l.AllowedTags, l.AllowedEgressTargets, l.AllowedAddresses}, func(list []string) bool {
		return list != nil && !slices.Contains(list, anything)
	})
}
