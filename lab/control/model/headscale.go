package model

import (
	"net/netip"
	"slices"

	"tailscale.com/tailcfg"
	"tailscale.com/types/dnstype"
)

// Headscale configures a tailnet that follows Headscale's rules: decimal IDs,
// no Services, certificates, Funnel or app connectors, and no route approved
// unless the policy says so.
type Headscale struct {
	// Version is what the server calls itself.
	Version string
	// APIKey is the first key of the v1 API.
	APIKey string
	// AutoApprove is the policy's autoApprovers.routes: tags by the range that they may route.
	AutoApprove map[netip.Prefix][]string
	// SplitDNS is dns.nameservers.split, with one server for each zone.
	SplitDNS map[string]netip.Addr
}

// approves is true on the hosted service, for which h is nil.
func (h *Headscale) approves(n *node, route netip.Prefix) bool {
	if h == nil {
		return true
	}
	for within, tags := range h.AutoApprove {
		tagged := slices.ContainsFunc(n.tags, func(tag string) bool { return slices.Contains(tags, tag) })
		if tagged && within.Contains(route.Addr()) && within.Bits() <= route.Bits() {
			return true
		}
	}
	return false
}

// SetExtraRecords does what a change of Headscale's extra-records file does.
func (t *Tailnet) SetExtraRecords(records []tailcfg.DNSRecord) {
	t.change(func() { t.extraRecords = slices.Clone(records) })
}

func (t *Tailnet) headscaleDNS() *tailcfg.DNSConfig {
	routes := map[string][]*dnstype.Resolver{}
	for zone, server := range t.config.Headscale.SplitDNS {
		routes[zone] = []*dnstype.Resolver{{Addr: server.String()}}
	}
	return &tailcfg.DNSConfig{Proxied: true, Domains: []string{t.config.Domain}, ExtraRecords: t.extraRecords, Routes: routes}
}
