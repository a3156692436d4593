package translate

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Downgrade words a spec for proxies of version 2, which serve it until an
// upgrade has replaced them. What has a guard that they would ignore is closed.
// That guard stays, and so the spec still needs the newer schema.
func Downgrade(spec *towlinev1.ExposureSpec) {
	if forward := spec.Forward; forward != nil && forward.Restricts() {
		forward.Hosts, forward.Cleared = nil, nil
		for i := range forward.Ports {
			forward.Ports[i].Addresses = nil
		}
	}
	// They read no endpoints, and their form would repeat the list in every rule.
	spec.Unbalance()
	if spec.HTTP == nil || spec.HTTP.Site == nil {
		return
	}
	listeners := spec.HTTP.Listeners()
	towlinev1.CloseNewer(listeners)
	for i := range listeners {
		closeSources(&listeners[i].Guard)
		for j := range listeners[i].Rules {
			closeSources(&listeners[i].Rules[j].Guard)
		}
	}
	spec.HTTP.Site, spec.HTTP.EarlierSite = nil, towlinev1.EarlierSite{Routing: &towlinev1.Routing{Listeners: listeners}}
}

// Downgraded reports whether a spec is already fit for proxies of version 2.
func Downgraded(spec *towlinev1.ExposureSpec) bool {
	if spec.WideEgress != nil {
		return len(spec.WideEgress.Callers) == 0
	}
	if forward := spec.Forward; forward != nil && forward.Restricts() {
		addressed := func(port towlinev1.ForwardPort) bool { return len(port.Addresses) > 0 }
		return len(forward.Hosts)+len(forward.Cleared) == 0 && !slices.ContainsFunc(forward.Ports, addressed)
	}
	return spec.HTTP == nil || spec.HTTP.Site == nil
}

// Equivalent reports whether two specs ask for the same, in whichever versions they are stored.
func Equivalent(a, b *towlinev1.ExposureSpec) bool {
	a, b = a.DeepCopy(), b.DeepCopy()
	if a.HTTP != nil && b.HTTP != nil {
		a.HTTP.Migrate()
		b.HTTP.Migrate()
	}
	return equality.Semantic.DeepEqual(a, b)
}

func closeSources(guard *towlinev1.Guard) {
	if guard.Sources != nil {
		guard.Access = &towlinev1.Access{}
	}
}
