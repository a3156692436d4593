package tailscale

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	"github.com/towline-k8s/towline/internal/tailnet"
)

const (
	devicesScope = "devices:core"
	routesScope  = "devices:routes:read"
	// allFields adds the routes to a device.
	allFields = "?fields=all"
)

type apiDevice struct {
	NodeID            string       `json:"nodeId"`
	Name              string       `json:"name"`
	MachineKey        string       `json:"machineKey"`
	Addresses         []netip.Addr `json:"addresses"`
	Tags              []string     `json:"tags"`
	Connected         *bool        `json:"connectedToControl"`
	LastSeen          timestamp    `json:"lastSeen"`
	Authorized        *bool        `json:"authorized"`
	External          bool         `json:"isExternal"`
	KeyExpiryDisabled *bool        `json:"keyExpiryDisabled"`
	Expires           timestamp    `json:"expires"`
	apiRoutes
}

type apiRoutes struct {
	AdvertisedRoutes []netip.Prefix `json:"advertisedRoutes"`
	EnabledRoutes    []netip.Prefix `json:"enabledRoutes"`
}

// convert takes no absent field for false. Headscale has no connectedToControl, but gives
// lastSeen only for a device that is offline, as Tailscale does.
func (d apiDevice) convert() tailnet.Device {
	return tailnet.Device{
		ID:               d.NodeID,
		Name:             tailnet.FirstLabel(d.Name),
		Domain:           tailnet.DomainOf(d.Name),
		MachineKey:       d.MachineKey,
		Addresses:        ipv4First(d.Addresses),
		Tags:             d.Tags,
		Online:           d.Connected != nil && *d.Connected,
		OnlineUnknown:    d.Connected == nil && d.LastSeen.IsZero(),
		Authorized:       d.Authorized == nil || *d.Authorized,
		Expired:          d.KeyExpiryDisabled != nil && !*d.KeyExpiryDisabled && d.Expires.passed(),
		AdvertisedRoutes: d.AdvertisedRoutes,
		ApprovedRoutes:   d.EnabledRoutes,
		RoutesUnknown:    d.AdvertisedRoutes == nil || d.EnabledRoutes == nil,
	}
}

func ipv4First(addrs []netip.Addr) []netip.Addr {
	return slices.SortedFunc(slices.Values(addrs), netip.Addr.Compare)
}

// Devices lists the tailnet's own devices. Those that other tailnets share
// with it are left out: their names are in another domain.
func (c *Client) Devices(ctx context.Context) ([]tailnet.Device, error) {
	return c.listDevices(ctx, "")
}

// FindDevices implements tailnet.DeviceFinder.
func (c *Client) FindDevices(ctx context.Context, filter tailnet.DeviceFilter) ([]tailnet.Device, error) {
	var query string
	if filter.Tag != "" {
		query += "&tags=" + url.QueryEscape(filter.Tag)
	}
	if filter.FQDN != "" {
		query += "&name=" + url.QueryEscape(filter.FQDN)
	}
	devices, err := c.listDevices(ctx, query)
	if query != "" && tailnet.Is(err, tailnet.Invalid) {
		return c.Devices(ctx)
	}
	return devices, err
}

// DeviceRoutes implements tailnet.DeviceFinder.
func (c *Client) DeviceRoutes(ctx context.Context, id string) (advertised, approved []netip.Prefix, err error) {
	var out apiRoutes
	err = c.doOn(ctx, "/device", id, call{
		operation: "get_routes", action: fmt.Sprintf("tell whether the routes of device %q are approved", id), scope: routesScope,
		method: http.MethodGet, path: "/routes", out: &out, mayBeMissing: true,
	})
	return out.AdvertisedRoutes, out.EnabledRoutes, err
}

func (c *Client) listDevices(ctx context.Context, filters string) ([]tailnet.Device, error) {
	const action = "list devices"
	listed, err := list[apiDevice](ctx, c, call{
		operation: "list_devices", action: action, scope: devicesScope, path: "/tailnet/-/devices" + allFields + filters,
		slow: true, mayBeEmpty: filters != "",
	}, "devices")
	if err != nil {
		return nil, err
	}
	devices := make([]tailnet.Device, 0, len(listed))
	for _, device := range listed {
		switch {
		case device.External:
		case device.NodeID == "":
			return nil, nonsense(action)
		default:
			devices = append(devices, device.convert())
		}
	}
	return devices, nil
}

// Device looks up one device by its stable node ID.
func (c *Client) Device(ctx context.Context, id string) (tailnet.Device, error) {
	var out apiDevice
	action := fmt.Sprintf("look up device %q", id)
	if err := c.onDevice(ctx, id,
		call{operation: "get_device", action: action, method: http.MethodGet, path: allFields, out: &out}); err != nil {
		return tailnet.Device{}, err
	}
	if out.NodeID == "" {
		return tailnet.Device{}, nonsense(action)
	}
	return out.convert(), nil
}

// RenameDevice sets the first label of the device's DNS name.
func (c *Client) RenameDevice(ctx context.Context, id, name string) error {
	in := struct {
		Name string `json:"name"`
	}{name}
	action := fmt.Sprintf("rename device %q to %q", id, name)
	err := c.onDevice(ctx, id, call{operation: "rename_device", action: action, method: http.MethodPost, path: "/name", in: in})
	// A server's words for a clash are not known, and Headscale has none.
	if said, ok := errors.AsType[answer](err); ok && tailnet.Is(err, tailnet.Invalid) && c.anotherHas(ctx, id, name) {
		return tailnet.Cannot(tailnet.NameTaken, action, said.Error()+", and another device has that name; choose another, or remove that device")
	}
	return err
}

// anotherHas reports whether the control plane shows a name on another device than the one with an ID.
func (c *Client) anotherHas(ctx context.Context, id, name string) bool {
	device, err := c.Device(ctx, id)
	if err != nil {
		return false
	}
	listed, _ := c.FindDevices(ctx, tailnet.Named(name, device.Domain))
	return slices.ContainsFunc(listed, func(d tailnet.Device) bool { return d.Name == name && d.ID != id })
}

// RetagDevice replaces the device's tags.
func (c *Client) RetagDevice(ctx context.Context, id string, tags []string) error {
	action := fmt.Sprintf("give device %q the tags %q", id, tags)
	if len(tags) == 0 {
		return tailnet.Cannot(tailnet.Invalid, action, "a proxy's device needs a tag; set tags on the object, or the operator's default tags")
	}
	in := struct {
		Tags []string `json:"tags"`
	}{tags}
	return c.onDevice(ctx, id, call{operation: "retag_device", action: action, method: http.MethodPost, path: "/tags", in: in})
}

// DeleteDevice removes a device from the tailnet, if it exists.
func (c *Client) DeleteDevice(ctx context.Context, id string) error {
	return tailnet.IgnoreNotFound(c.onDevice(ctx, id, call{
		operation: "delete_device", action: fmt.Sprintf("delete device %q", id), method: http.MethodDelete,
	}))
}

func (c *Client) onDevice(ctx context.Context, id string, call call) error {
	call.scope, call.mayBeMissing = devicesScope, true
	return c.doOn(ctx, "/device", id, call)
}
