package model

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"tailscale.com/net/tsaddr"
	"tailscale.com/util/dnsname"
)

const (
	servicePrefix = "svc:"
	maxLabel      = 63
)

func (t *Tailnet) fqdn(label string) string { return label + "." + t.config.Domain }

func (t *Tailnet) serviceFQDN(name string) string {
	return t.fqdn(strings.TrimPrefix(name, servicePrefix))
}

func (t *Tailnet) labelOf(name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(name), "."), "."+t.config.Domain)
}

// assignLabel names n after wanted, with a suffix if a machine or a Service
// has that name.
func (t *Tailnet) assignLabel(n *node, wanted string) {
	base := cmp.Or(dnsname.SanitizeHostname(wanted), "node")
	label := base
	for i := 1; t.labelTaken(label, n); i++ {
		suffix := "-" + strconv.Itoa(i)
		label = base[:min(len(base), maxLabel-len(suffix))] + suffix
	}
	n.label = label
}

func (t *Tailnet) labelTaken(label string, asker *node) bool {
	holder := t.nodeByLabel(label)
	return (holder != nil && holder != asker) || t.services[servicePrefix+label] != nil
}

// addrPair is the two addresses of a device or a Service.
type addrPair struct{ v4, v6 netip.Addr }

func (a addrPair) list() []netip.Addr { return []netip.Addr{a.v4, a.v6} }

func (a addrPair) prefixes() []netip.Prefix {
	return []netip.Prefix{netip.PrefixFrom(a.v4, 32), netip.PrefixFrom(a.v6, 128)}
}

// allocateAddrs never reuses an address, so a test can tell a device that came
// back from one that was made again.
func (t *Tailnet) allocateAddrs() addrPair {
	for {
		t.lastAddr++
		hi, mid, lo := byte(t.lastAddr>>16), byte(t.lastAddr>>8), byte(t.lastAddr)
		v4 := netip.AddrFrom4([4]byte{100, 80 + hi, mid, lo})
		if t.checkFreeIPv4(v4) == nil {
			v6 := tsaddr.TailscaleULARange().Addr().As16()
			v6[12], v6[13], v6[14], v6[15] = 1, hi, mid, lo
			return addrPair{v4, netip.AddrFrom16(v6)}
		}
	}
}

func (t *Tailnet) checkFreeIPv4(addr netip.Addr) error {
	if !addr.Is4() || !tsaddr.IsTailscaleIP(addr) || addr == tsaddr.TailscaleServiceIP() {
		return refuse("address %s is outside the tailnet's IPv4 range", addr)
	}
	taken := slices.ContainsFunc(t.nodes, func(n *node) bool { return n.addrs.v4 == addr })
	for _, s := range t.services {
		taken = taken || s.addrs.v4 == addr
	}
	if taken {
		return refuse("address %s is already in use", addr)
	}
	return nil
}

// DisplayName returns the full name that the tailnet gives a login name:
// "Alice" for "alice@example.com".
func DisplayName(login string) string {
	if login == taggedOwner {
		return "Tagged Devices"
	}
	name, _, _ := strings.Cut(login, "@")
	first, size := utf8.DecodeRuneInString(name)
	return string(unicode.ToUpper(first)) + name[size:]
}
