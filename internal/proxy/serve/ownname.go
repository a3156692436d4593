package serve

import (
	"slices"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// withOwnName gives a Gateway's site in which the routes for its short tailnet name
// take its full one too, as an Ingress's rules do. No certificate has the short one.
func withOwnName(spec *towlinev1.ExposureSpec, fqdn string) *towlinev1.HTTP {
	var short string
	if spec.Shared != nil {
		short = spec.Shared.Hostname
	} else if spec.Device != nil && len(spec.Device.Hostnames) > 0 {
		short = spec.Device.Hostnames[0]
	}
	lacksName := func(r towlinev1.Rule) bool { return slices.Contains(r.Hosts, short) && !slices.Contains(r.Hosts, fqdn) }
	if spec.Source.Kind != towlinev1.SourceGateway || fqdn == "" || spec.HTTP.Site == nil ||
		!slices.ContainsFunc(spec.HTTP.Site.Listeners, func(l towlinev1.Listener) bool { return slices.ContainsFunc(l.Rules, lacksName) }) {
		return spec.HTTP
	}
	// An open route must not take the name's requests from one that guards them.
	guardsName := func(r towlinev1.Rule) bool {
		return r.Protects() && !slices.Contains(r.Hosts, short) && (len(r.Hosts) == 0 || slices.ContainsFunc(r.Hosts, func(host string) bool {
			return host == fqdn || strings.HasPrefix(host, "*.") && strings.HasSuffix(fqdn, host[1:])
		}))
	}
	named := spec.HTTP.DeepCopy()
	for i, l := range spec.HTTP.Listeners() {
		guarded := slices.ContainsFunc(l.Rules, guardsName)
		for j, rule := range l.Rules {
			if lacksName(rule) && (rule.Protects() || !guarded) {
				stored := &named.Site.Listeners[i].Rules[j]
				stored.Hosts = append(stored.Hosts, fqdn)
			}
		}
	}
	return named
}
