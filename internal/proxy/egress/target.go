package egress

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tailscale.com/net/tsaddr"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
)

// findTarget gives the target's addresses that the tailnet routes, or says why there are none.
func findTarget(tailnet Tailnet, spec towlinev1.Egress) ([]netip.Addr, *towlinev1.Problem) {
	// The empty name must not be looked up: a peer need not have a name.
	if spec.IP == "" && spec.FQDN == "" {
		return nil, &towlinev1.Problem{Reason: reason.NoTarget, Message: "nothing is forwarded until the Service names a valid target"}
	}
	candidates := targetAddresses(tailnet, spec)
	if len(candidates) == 0 {
		return nil, &towlinev1.Problem{Reason: reason.TargetNotFound, Message: fmt.Sprintf(
			"the proxy sees no device or Tailscale Service named %q: check the name, and that the tailnet's policy lets the proxy's tags reach it",
			spec.FQDN+spec.IP)}
	}
	routed := slices.DeleteFunc(slices.Clone(candidates), func(addr netip.Addr) bool { return !tailnet.Routed(addr) })
	if len(routed) == 0 {
		return nil, noRoute(spec, candidates[0])
	}
	return routed, nil
}

func targetAddresses(tailnet Tailnet, spec towlinev1.Egress) []netip.Addr {
	if addr, err := netip.ParseAddr(spec.IP); err == nil {
		return []netip.Addr{addr.Unmap()}
	}
	if addrs := tailnet.Resolve(spec.FQDN); len(addrs) > 0 {
		return addrs
	}
	if addr, ok := ViaAddress(spec.FQDN); ok {
		return []netip.Addr{addr}
	}
	return nil
}

var viaName = regexp.MustCompile(`^(\d+-\d+-\d+-\d+)-via-(\d+|0x[0-9a-f]+)(\.|$)`)

// ViaAddress reads a 4via6 name, such as 10-1-2-3-via-7.example.ts.net.
func ViaAddress(name string) (netip.Addr, bool) {
	parts := viaName.FindStringSubmatch(name)
	if parts == nil {
		return netip.Addr{}, false
	}
	host, hostErr := netip.ParseAddr(strings.ReplaceAll(parts[1], "-", "."))
	site, siteErr := strconv.ParseUint(parts[2], 0, 32)
	if hostErr != nil || siteErr != nil {
		return netip.Addr{}, false
	}
	via, err := tsaddr.MapVia(uint32(site), netip.PrefixFrom(host, host.BitLen()))
	return via.Addr(), err == nil
}

func noRoute(spec towlinev1.Egress, addr netip.Addr) *towlinev1.Problem {
	target := addr.String()
	if spec.FQDN != "" {
		target = fmt.Sprintf("%s (%s)", spec.FQDN, addr)
	}
	fix := "a subnet router must advertise it, the route must be approved, and the proxy's ProxyClass must set spec.tailscale.acceptRoutes"
	if tsaddr.IsTailscaleIP(addr) && !tsaddr.TailscaleViaRange().Contains(addr) {
		fix = "check that a device or an advertised Tailscale Service has this address, " +
			"and that the tailnet's policy lets the proxy's tags reach it; " +
			"an address behind a subnet router also needs spec.tailscale.acceptRoutes in the proxy's ProxyClass"
	}
	return &towlinev1.Problem{Reason: reason.NoRouteToTarget, Message: "the tailnet has no route to " + target + ": " + fix}
}

// Targets gives one address of each target that has a route.
func (s *Server) Targets() (addrs []netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.exposures {
		if targets := *e.targets.Load(); len(targets) > 0 {
			addrs = append(addrs, targets[0])
		}
	}
	return addrs
}

// AddressesOf gives the addresses to which the flows of an Exposure go now.
func AddressesOf(tailnet Tailnet, spec towlinev1.Egress) []netip.Addr {
	addrs, _ := findTarget(tailnet, spec)
	return addrs
}
