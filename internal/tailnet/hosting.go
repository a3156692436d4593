package tailnet

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// TagOwners gives the users, groups and tags that own each tag, as a policy lists them.
type TagOwners map[string][]string

// Hosting is what the operator does in place of a control plane that has no
// Services and no certificates.
type Hosting struct {
	// CA is, in PEM, a private authority of the control plane's server.
	CA string
	// Range holds this cluster's shared addresses. It may be invalid.
	Range netip.Prefix
	// Approver edits approved routes. ApproveRoutes asks the operator to approve new ones with it.
	Approver      RouteApprover
	ApproveRoutes bool
	// TagOwners reads them from the policy, as it was a moment ago.
	TagOwners func(context.Context) (TagOwners, error)
	// Zone is where shared addresses are named, and DNSAddress where ingress
	// groups answer for it. Without a Zone they are named beside the devices.
	Zone       string
	DNSAddress netip.Addr
	// BaseDomain, if the user has set it, is where the control plane names devices.
	BaseDomain string
	// WildcardSecret is a TLS Secret in the operator's namespace.
	WildcardSecret string
}

// Configure tells a proxy what it does in place of its control plane. An ingress group's also answers for the zone.
func (t *Tailnet) Configure(settings *wire.Settings, tailnetName string, ingressGroup bool) {
	settings.ControlCA, settings.NoACME = t.Hosting.CA, !t.Capabilities().Certificates
	settings.BatchedMaps = t.Capabilities().BatchesMaps
	if t.Hosting.Zone != "" && ingressGroup {
		settings.Names = wire.Names{Zone: t.Hosting.Zone, Address: t.Hosting.DNSAddress, Tailnet: tailnetName}
	}
}

// OutsideBaseDomain is the Problem of a name that gets no certificate, as it is not in the base
// domain. ledger names the ConfigMap that the base domain is from, unless it is a setting.
func OutsideBaseDomain(fqdn, base, ledger string) error {
	if ledger == "" {
		return &towlinev1.Problem{Reason: reason.NameUnverified, Message: fmt.Sprintf(
			"no certificate is given for %q, because the base domain is set to %q: if that is not Headscale's, "+
				"correct headscale.dns.baseDomain, or towline.dev/base-domain on the Tailnet", fqdn, base)}
	}
	return &towlinev1.Problem{Reason: reason.NameUnverified, Message: fmt.Sprintf(
		"no certificate is given for %q, because the tailnet's first proxy reported the domain %q: if the base domain has changed, "+
			"set headscale.dns.baseDomain, or remove firstDomain from ConfigMap %s", fqdn, base, ledger)}
}

// Clash reports what has taken a routed address, or its name, since they were given. foreign tells the
// devices that must not advertise the address. A listing that fails shows no clash.
func (t *Tailnet) Clash(ctx context.Context, name string, addr netip.Addr, foreign func(Device) bool) *towlinev1.Problem {
	const move = "or move this to another address with towline.dev/address"
	if addr == t.Hosting.DNSAddress {
		return &towlinev1.Problem{Reason: reason.AddressClash, Message: fmt.Sprintf(
			"%s is also the nameserver's address: change headscale.dns.address, %s", addr, move)}
	}
	var problems []*towlinev1.Problem
	devices, _ := t.SeenDevices.All(ctx)
	for _, device := range devices {
		switch {
		case slices.Contains(device.Addresses, addr):
			problems = append(problems, &towlinev1.Problem{Reason: reason.AddressClash, Message: fmt.Sprintf(
				"Headscale has given %s to node %q: narrow its prefixes.v4 to leave out headscale.addressRange and register that node again, %s",
				addr, device.Name, move)})
		case device.Name == name && t.Hosting.Zone == "":
			problems = append(problems, &towlinev1.Problem{Reason: reason.HostnameTaken, Message: fmt.Sprintf(
				"a node is now called %q too, and clients may resolve the name to it: rename the node, or choose another hostname", device.Name)})
		case slices.Contains(device.AdvertisedRoutes, HostRoute(addr)) && foreign(device):
			problems = append(problems, &towlinev1.Problem{Reason: reason.AddressClash, Severity: towlinev1.Notice, Message: fmt.Sprintf(
				"node %q advertises %s too, and may get its traffic: give each cluster a range of its own, "+
					"set the same towline.dev/address in clusters that share it, %s", device.Name, addr, move)})
		}
	}
	// The listing has no order, and the message must not change between reconciles.
	slices.SortFunc(problems, func(a, b *towlinev1.Problem) int { return cmp.Compare(a.Message, b.Message) })
	return wire.Worst(problems...)
}
