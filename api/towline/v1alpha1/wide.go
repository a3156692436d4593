package v1alpha1

import (
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// WideEgress relays TCP and UDP from some Pods to all that To matches. Its two
// devices run in the egress pool, one in each Pod.
type WideEgress struct {
	// To has names in lower case and without the final dot. With no entry, nothing is reached.
	To []EgressTarget `json:"to,omitempty"`
	// ExitNode is a hostname, a full name or an address.
	ExitNode string `json:"exitNode,omitempty"`
	// Ports have all their fields. With none, every port is open through ProxyPort, and no peer has an address.
	Ports []TargetPort `json:"ports,omitempty"`
	// ProxyPort is where the pool's Pods speak SOCKS5 and HTTP for this Exposure.
	ProxyPort int32 `json:"proxyPort,omitempty"`
	// Callers are the only Pods that get through, by name. They count only while an operator is at work.
	Callers []Caller `json:"callers,omitempty"`
}

// Caller is a Pod in the source's namespace.
type Caller struct {
	Pod       string   `json:"pod"`
	Addresses []string `json:"addresses"`
}

// AllowsPort reports whether Ports leaves a port open.
func (w *WideEgress) AllowsPort(protocol corev1.Protocol, port int32) bool {
	return len(w.Ports) == 0 || slices.ContainsFunc(w.Ports, func(p TargetPort) bool { return p.Protocol == protocol && p.Port == port })
}

// String gives the target as messages name it, such as "tag:server".
func (t EgressTarget) String() string { return t.Tag + t.Name + t.CIDR }

// MatchesPeer reports whether the target picks a peer by its tags or its name, which MatchesName takes.
func (t EgressTarget) MatchesPeer(name string, tags []string) bool {
	return t.Tag != "" && slices.Contains(tags, t.Tag) || t.MatchesName(name)
}

// MatchesName takes a name in lower case and without the final dot. No wildcard stands for
// "-via-": such a name spells out an address behind a subnet router, whatever domain follows it.
func (t EgressTarget) MatchesName(name string) bool {
	spellsAddress := func(name string) bool {
		first, _, _ := strings.Cut(name, ".")
		return strings.Contains(first, "-via-")
	}
	if t.Name == "" || strings.Contains(name, "/") || spellsAddress(name) && !spellsAddress(t.Name) {
		return false
	}
	matches, err := path.Match(strings.ReplaceAll(t.Name, ".", "/"), strings.ReplaceAll(name, ".", "/"))
	return matches && err == nil
}

// Contains reports whether the target is a range that has the address.
func (t EgressTarget) Contains(addr netip.Addr) bool {
	prefix, err := netip.ParsePrefix(t.CIDR)
	return err == nil && prefix.Contains(addr.Unmap())
}
