package model

import (
	"net/netip"
	"slices"

	"tailscale.com/tailcfg"
)

// asSeenBy takes from a peer the routes of which the viewer is not told: those of an exit node
// unless the policy lets it reach the internet, and on Headscale every subnet that no grant joins it with.
func (t *Tailnet) asSeenBy(viewer, n *node, peer *tailcfg.Node) *tailcfg.Node {
	if len(n.approvedRoutes) == 0 {
		return peer
	}
	hidden := func(route netip.Prefix) bool {
		switch {
		case isExitRoute(route):
			return !t.reaches(viewer, n, func(target netip.Prefix) bool { return isExitRoute(target) || slices.Contains(internet(), target) })
		case t.config.Headscale == nil || !slices.Contains(n.approvedRoutes, route):
			return false
		}
		return !t.reaches(viewer, n, route.Overlaps) && !t.reaches(n, viewer, netip.Prefix.IsValid)
	}
	if !slices.ContainsFunc(peer.AllowedIPs, hidden) {
		return peer
	}
	seen := *peer
	seen.AllowedIPs = slices.DeleteFunc(slices.Clone(peer.AllowedIPs), hidden)
	seen.PrimaryRoutes = slices.DeleteFunc(slices.Clone(peer.PrimaryRoutes), hidden)
	return &seen
}

// reaches reports whether a grant lets one device reach some such range on another.
func (t *Tailnet) reaches(from, to *node, such func(netip.Prefix) bool) bool {
	return slices.ContainsFunc(t.view.rules, func(r rule) bool { return r.sources[from] && slices.ContainsFunc(r.targets[to], such) })
}

// serviceRecords names the Services that a device hosts, or that a grant lets it reach.
func (t *Tailnet) serviceRecords(viewer *node) []tailcfg.DNSRecord {
	grants := slices.DeleteFunc(slices.Clone(t.policy.Grants), func(g Grant) bool { return !t.policy.selects(g.Src, viewer) })
	if slices.ContainsFunc(grants, func(g Grant) bool { return slices.Contains(g.Dst, Anyone) && len(g.Except) == 0 }) {
		return t.view.records
	}
	return slices.DeleteFunc(slices.Clone(t.view.records), func(record tailcfg.DNSRecord) bool {
		name := servicePrefix + t.labelOf(record.Name)
		covers := func(sel string) bool {
			s := t.services[name]
			return sel == Anyone || sel == name || slices.Contains(s.spec.Tags, sel) || rangeOverlaps(sel, s.addrs.prefixes())
		}
		return viewer.offers[name] == nil &&
			!slices.ContainsFunc(grants, func(g Grant) bool { return slices.ContainsFunc(g.Dst, covers) && !slices.Contains(g.Except, name) })
	})
}
