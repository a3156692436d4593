package model

import (
	"maps"

	"tailscale.com/tailcfg"
	"tailscale.com/types/dnstype"
)

// SetSplitDNS sends every device's look-ups in a zone to some servers, or with none stops doing so.
func (t *Tailnet) SetSplitDNS(zone string, servers ...*dnstype.Resolver) {
	t.change(func() {
		if t.splitDNS[zone] = servers; len(servers) == 0 {
			delete(t.splitDNS, zone)
		}
	})
}

// SetNameservers replaces the global nameservers, which override each device's own.
func (t *Tailnet) SetNameservers(servers ...*dnstype.Resolver) {
	t.change(func() { t.nameservers = servers })
}

// withNameservers adds those settings, which both control planes have.
func (t *Tailnet) withNameservers(config *tailcfg.DNSConfig) *tailcfg.DNSConfig {
	config.Resolvers = t.nameservers
	maps.Copy(config.Routes, t.splitDNS)
	return config
}
