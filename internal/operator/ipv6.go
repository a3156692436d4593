package operator

import (
	"net"
	"net/netip"
	"slices"
)

// podsHaveIPv6 judges the cluster's Pods by the operator's own.
func podsHaveIPv6() bool {
	addrs, err := net.InterfaceAddrs()
	return err != nil || slices.ContainsFunc(addrs, func(addr net.Addr) bool {
		prefix, _ := netip.ParsePrefix(addr.String()) // an invalid one is not IPv6
		return prefix.Addr().Is6() && prefix.Addr().IsGlobalUnicast()
	})
}
