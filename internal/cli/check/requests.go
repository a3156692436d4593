package check

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
)

func (d *details) addFunnel(http *towlinev1.HTTP) {
	rate := towlinev1.DefaultFunnelRate
	for _, l := range http.Listeners() {
		rate = *cmp.Or(l.FunnelRate, &rate)
	}
	d.addIf(http.Funnel, "funnel", "open to the internet, at %s for each address", rate)
}

func (d *details) addRequestGuard(guard towlinev1.RequestGuard) {
	*d = append(*d, describeRequestGuard(guard)...)
}

// describeRequestGuard words each detail so that it needs no label.
func describeRequestGuard(guard towlinev1.RequestGuard) (d details) {
	d.addIf(guard.FunnelPaths != nil, "public", "the internet reaches only %s", describePaths(guard.FunnelPaths))
	d.addIf(guard.Rate != nil, "limit", "%s for each caller", deref(guard.Rate))
	d.addIf(guard.MaxBodySize > 0, "limit", "bodies up to %s", resource.NewQuantity(guard.MaxBodySize, resource.BinarySI))
	for _, a := range guard.Authenticators {
		var except string
		if a.Skip != nil {
			except = ", except for " + describePaths(a.Skip)
		}
		d.addIf(true, "auth", "approved by %s/%s:%d%s", a.Backend.Namespace, a.Backend.Service, a.Backend.Port, except)
	}
	d.addIf(len(guard.SignedFor) > 0, "identity", "signed in %s", names.HeaderAssertion)
	d.addIf(len(guard.UserHeaders) > 0, "identity", "the login in %s", strings.Join(guard.UserHeaders, " and "))
	return d
}

func describePaths(paths *towlinev1.Paths) string {
	return cmp.Or(strings.Join(deref(paths).Prefixes, " and "), "no path")
}
