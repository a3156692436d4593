package model

import (
	"net/netip"
	"slices"
	"strings"
	"sync"

	"go4.org/netipx"
	"tailscale.com/net/tsaddr"
	"tailscale.com/tailcfg"
)

// rule is a grant with its selectors resolved against the current devices.
type rule struct {
	sources   map[*node]bool
	sourceIPs []string
	// targets holds, for each device, the granted addresses that it answers for.
	targets map[*node][]netip.Prefix
	ports   []tailcfg.ProtoPortRange
	caps    tailcfg.PeerCapMap
}

func (t *Tailnet) compile(hosted map[*node][]*service) []rule {
	var rules []rule
	for _, g := range slices.Concat(t.policy.Grants, t.policy.impliedGrants()) {
		r := rule{sources: map[*node]bool{}, targets: map[*node][]netip.Prefix{}, caps: g.Caps}
		r.ports, _ = tailcfg.ParseProtoPortRanges(g.Ports) // checked when the policy was set
		for _, sel := range g.Src {
			if p, ok := parseRange(sel); ok {
				r.sourceIPs = append(r.sourceIPs, p.String())
			}
		}
		for _, n := range t.nodes {
			if t.policy.selects(g.Src, n) {
				r.sources[n] = true
				r.sourceIPs = append(r.sourceIPs, n.addrs.v4.String(), n.addrs.v6.String())
			} else if slices.ContainsFunc(g.Src, func(sel string) bool { return rangeOverlaps(sel, n.enabledRoutes()) }) {
				r.sources[n] = true // it routes for a source
			}
			r.targets[n] = t.policy.targets(g, n, hosted[n])
		}
		if slices.Contains(g.Src, Anyone) {
			r.sourceIPs = []string{"*"}
		}
		rules = append(rules, r)
	}
	return rules
}

// impliedGrants returns the grants that the control plane adds by itself.
func (p *Policy) impliedGrants() []Grant {
	grants := []Grant{{
		Src: []string{FunnelRelayTag}, Dst: p.Funnel,
		Caps: tailcfg.PeerCapMap{tailcfg.PeerCapabilityIngress: nil},
	}}
	for _, g := range p.Grants {
		// A client learns that a peer is its relay from a grant the other way round.
		if g.Caps.HasCapability(tailcfg.PeerCapabilityRelay) {
			grants = append(grants, Grant{Src: g.Dst, Dst: g.Src, Caps: tailcfg.PeerCapMap{tailcfg.PeerCapabilityRelayTarget: nil}})
		}
	}
	return grants
}

// selects reports whether any of the selectors stands for the device itself.
func (p *Policy) selects(selectors []string, n *node) bool {
	return slices.ContainsFunc(selectors, func(sel string) bool {
		switch {
		case sel == Anyone:
			return true
		case sel == Tagged:
			return len(n.tags) > 0
		case sel == Members:
			return len(n.tags) == 0
		case strings.HasPrefix(sel, "tag:"):
			return slices.Contains(n.tags, sel)
		case strings.HasPrefix(sel, "group:"):
			return slices.Contains(p.Groups[sel], n.user)
		}
		return sel == n.user || rangeOverlaps(sel, n.addrs.prefixes())
	})
}

func rangeOverlaps(sel string, prefixes []netip.Prefix) bool {
	p, ok := parseRange(sel)
	return ok && slices.ContainsFunc(prefixes, p.Overlaps)
}

// targets returns the addresses in g's destinations that n answers for. A tag covers
// a device's own addresses and the Services that have the tag, not the device's routes or other Services.
func (p *Policy) targets(g Grant, n *node, hosted []*service) []netip.Prefix {
	excepted := p.selects(g.Except, n)
	var own, services []netip.Prefix
	if !excepted {
		own = slices.Concat(n.addrs.prefixes(), n.enabledRoutes())
	}
	whole := !excepted
	var out []netip.Prefix
	for _, s := range hosted {
		if slices.Contains(g.Except, s.spec.Name) {
			whole = false
			continue
		}
		services = append(services, s.addrs.prefixes()...)
		tagged := func(sel string) bool { return slices.Contains(s.spec.Tags, sel) }
		if slices.Contains(g.Dst, s.spec.Name) || slices.ContainsFunc(g.Dst, tagged) {
			out = append(out, s.addrs.prefixes()...)
		}
	}
	all := slices.Concat(own, services)
	if slices.Contains(g.Dst, Anyone) {
		if whole {
			return tsaddr.ExitRoutes()
		}
		return all
	}
	for _, sel := range g.Dst {
		out = append(out, p.selected(sel, n, all, excepted)...)
	}
	return out
}

// selected returns what one selector stands for on n, which answers for held.
func (p *Policy) selected(sel string, n *node, held []netip.Prefix, excepted bool) []netip.Prefix {
	prefix, isRange := parseRange(sel)
	switch {
	case isRange && slices.ContainsFunc(held, prefix.Overlaps):
		return []netip.Prefix{prefix}
	case isRange || excepted:
		return nil
	case sel == Internet && (n.isExitNode() || n.isAppConnector()):
		return internet()
	case p.selects([]string{sel}, n):
		return n.addrs.prefixes()
	}
	return nil
}

// internet returns every address that is neither private nor a tailnet's.
var internet = sync.OnceValue(func() []netip.Prefix {
	var b netipx.IPSetBuilder
	b.AddPrefix(tsaddr.AllIPv4())
	b.AddPrefix(tsaddr.AllIPv6())
	for _, private := range []string{
		"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "100.64.0.0/10", "fc00::/7", "fe80::/10",
	} {
		b.RemovePrefix(netip.MustParsePrefix(private))
	}
	set, _ := b.IPSet() // the prefixes are valid
	return set.Prefixes()
})

// related reports whether either device may reach the other, which makes them peers.
func related(rules []rule, a, b *node) bool {
	return slices.ContainsFunc(rules, func(r rule) bool {
		return (r.sources[a] && len(r.targets[b]) > 0) || (r.sources[b] && len(r.targets[a]) > 0)
	})
}

// filterFor returns the packet filter that n applies to what it receives.
func filterFor(rules []rule, n *node) []tailcfg.FilterRule {
	var filter []tailcfg.FilterRule
	for _, r := range rules {
		targets := r.targets[n]
		if len(targets) == 0 || len(r.sourceIPs) == 0 {
			continue
		}
		for _, ports := range r.ports {
			allow := tailcfg.FilterRule{SrcIPs: r.sourceIPs}
			if ports.Proto != 0 {
				allow.IPProto = []int{ports.Proto}
			}
			for _, target := range targets {
				allow.DstPorts = append(allow.DstPorts, tailcfg.NetPortRange{IP: target.String(), Ports: ports.Ports})
			}
			filter = append(filter, allow)
		}
		if len(r.caps) > 0 {
			filter = append(filter, tailcfg.FilterRule{SrcIPs: r.sourceIPs, CapGrant: []tailcfg.CapGrant{{Dsts: targets, CapMap: r.caps}}})
		}
	}
	return filter
}
