package tailnet

import (
	"context"
	"net/netip"
	"slices"
	"strings"
)

// DeviceFilter picks the devices that have all that it sets.
type DeviceFilter struct {
	Tag string
	// FQDN has no final dot.
	FQDN string
}

// Named is the filter for a first label. domain is the tailnet's, where it tells one.
func Named(name, domain string) DeviceFilter {
	return DeviceFilter{FQDN: strings.TrimSuffix(name+"."+domain, ".")}
}

// DeviceFinder is a ControlPlane that can be asked for less than the whole tailnet.
type DeviceFinder interface {
	// FindDevices gives at least the devices that match, as a server may ignore a filter.
	// A device that it leaves out may have been retagged or renamed: that does not show it to be gone.
	FindDevices(ctx context.Context, filter DeviceFilter) ([]Device, error)
	// DeviceRoutes takes a scope of its own.
	DeviceRoutes(ctx context.Context, id string) (advertised, approved []netip.Prefix, err error)
}

// FollowTag keeps every device with a tag in SeenDevices, from its next listing on. It takes the place of an earlier tag.
func (t *Tailnet) FollowTag(tag string) { t.roster.followTag(tag) }

// SomeDevices gives recently seen devices of the tailnet, and at least one if it has any.
func (t *Tailnet) SomeDevices(ctx context.Context) ([]Device, error) {
	some, err := t.SeenDevices.All(ctx)
	if len(some) > 0 || t.everyone == nil {
		return some, err
	}
	return t.everyone.All(ctx)
}

// DeviceNamed finds the device, whoever's it is, that has a first label. The arguments are those of Named.
func (t *Tailnet) DeviceNamed(ctx context.Context, name, domain string) (holder Device, found bool, err error) {
	named := func(d Device) bool { return d.Name == name }
	if t.Finder == nil {
		return t.SeenDevices.Find(ctx, named)
	}
	listed, err := t.Finder.FindDevices(ctx, Named(name, domain))
	if i := slices.IndexFunc(listed, named); i >= 0 {
		return listed[i], true, err
	}
	return holder, false, err
}

// WithRoutes gives the device with its routes. It asks for them unless the device shows each wanted one as advertised
// and approved, since a listing may hide routes. After a failure the device is as it was given.
func (t *Tailnet) WithRoutes(ctx context.Context, device Device, wanted ...netip.Prefix) (Device, error) {
	lacks := func(route netip.Prefix) bool {
		return !slices.Contains(device.AdvertisedRoutes, route) || !slices.Contains(device.ApprovedRoutes, route)
	}
	if t.Finder == nil || !slices.ContainsFunc(wanted, lacks) {
		return device, nil
	}
	advertised, approved, err := t.Finder.DeviceRoutes(ctx, device.ID)
	if err == nil {
		device.AdvertisedRoutes, device.ApprovedRoutes, device.RoutesUnknown = advertised, approved, false
	}
	return device, err
}
