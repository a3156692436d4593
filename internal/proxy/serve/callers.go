package serve

import (
	"context"
	"net/netip"
	"strings"
	"sync/atomic"

	"tailscale.com/tailcfg"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/access"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

// callers identifies those who call one Exposure from the tailnet.
type callers struct {
	*Device
	service tailcfg.ServiceName // empty on a device of its own
	// routed is the Exposure's address, where that is a route.
	routed atomic.Pointer[netip.Addr]
}

func newCallers(d *Device, e *towlinev1.Exposure) *callers {
	return &callers{Device: d, service: serviceName(e)}
}

// followAddress notes the address towards which grants count.
func (c *callers) followAddress(e *towlinev1.Exposure) {
	if e.Status.Routed && len(e.Status.Addresses) > 0 {
		addr, _ := netip.ParseAddr(e.Status.Addresses[0]) // the binding reports a bad one
		c.routed.Store(&addr)
	}
}

// caller is an access.Identify.
func (c *callers) caller(src netip.AddrPort) access.Caller {
	identity, _ := c.identify(context.Background(), src) // An unknown caller still has its address.
	return access.Caller{Address: src.Addr(), Identity: identity}
}

func (c *callers) identify(_ context.Context, src netip.AddrPort) (access.Identity, error) {
	identity, err := c.whoIs(src, c.service)
	if err != nil {
		return access.Identity{}, err
	}
	identity.Grants = c.withRoutedGrants(identity.Grants, src)
	return identity, nil
}

// withRoutedGrants adds a caller's grants towards the Exposure's address, where that is a route.
func (c *callers) withRoutedGrants(grants tailcfg.PeerCapMap, src netip.AddrPort) tailcfg.PeerCapMap {
	if addr := c.routed.Load(); addr != nil {
		return node.MergeGrants(grants, c.node.Grants(src.Addr(), *addr))
	}
	return grants
}

func (d *Device) whoIs(src netip.AddrPort, service tailcfg.ServiceName) (access.Identity, error) {
	who, err := d.node.WhoIs(src, service)
	if err != nil {
		return access.Identity{}, err
	}
	identity := access.Identity{
		Node:       strings.TrimSuffix(who.Node.Name, "."),
		Tags:       who.Node.Tags,
		Grants:     who.CapMap,
		UserID:     who.Node.User,
		Login:      who.UserProfile.LoginName,
		Name:       who.UserProfile.DisplayName,
		ProfilePic: who.UserProfile.ProfilePicURL,
	}
	for _, own := range who.Node.Addresses {
		identity.Addresses = append(identity.Addresses, own.Addr())
	}
	return identity, nil
}
