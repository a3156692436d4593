package check

import (
	"cmp"
	"slices"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// DomainHolder takes the order of the files for the order of creation.
func (v *cluster) DomainHolder(tailnet, host string, _ towlinev1.Source) string {
	key := claim{tailnet, host}
	holder := cmp.Or(v.checker.domains[key], v.subject)
	if v.checker.domains[key] = holder; holder == v.subject {
		return ""
	}
	return holder.id.String() + " (" + holder.at("").String() + ")"
}

// describeRouting shows an Ingress's HTTPS listeners. Port 80 repeats them.
func (v *cluster) describeRouting(d *details, listeners []towlinev1.Listener) {
	for i, l := range listeners {
		if i == 0 {
			d.addGuard(l.Guard)
			d.add("passes", strings.Join(l.PassCapabilities, ", "))
		}
		if l.Protocol != towlinev1.ListenHTTPS {
			continue
		}
		slices.SortStableFunc(l.Rules, func(a, b towlinev1.Rule) int {
			return cmp.Or(slices.Compare(a.Hosts, b.Hosts), cmp.Compare(a.Match.Path, b.Match.Path))
		})
		for _, rule := range l.Rules {
			text := l.Host + strings.Join(rule.Hosts, "") + rule.Match.Path
			if rule.Match.PathType == towlinev1.PathExact {
				text += " (exact)"
			}
			var target towlinev1.Backend
			if len(rule.Targets) > 0 {
				target = rule.Targets[0].Backend
			}
			d.addRoute(text+" -> "+v.describeBackend(target), rule)
		}
	}
}

func (d *details) addGuard(guard towlinev1.Guard) {
	d.add("allow", describeAccess(guard.Access))
	d.add("from", strings.Join(deref(guard.Sources).Allow, ", "))
	d.add("not from", strings.Join(deref(guard.Sources).Deny, ", "))
	d.addRequestGuard(guard.RequestGuard)
}

func describeAccess(access *towlinev1.Access) string {
	if access == nil {
		return ""
	}
	entries := slices.Concat(access.Users, access.Tags, access.Ranges)
	for _, capability := range access.Capabilities {
		entries = append(entries, "cap:"+capability)
	}
	return cmp.Or(strings.Join(entries, ", "), "nobody")
}
