package headscale

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/towline-k8s/towline/internal/tailnet"
)

type node struct {
	ID              string         `json:"id"`
	MachineKey      string         `json:"machineKey"`
	GivenName       string         `json:"givenName"`
	Addresses       []netip.Addr   `json:"ipAddresses"`
	Tags            []string       `json:"tags"`
	Online          *bool          `json:"online"`
	Expiry          time.Time      `json:"expiry"`
	ApprovedRoutes  []netip.Prefix `json:"approvedRoutes"`
	AvailableRoutes []netip.Prefix `json:"availableRoutes"`
}

func (n node) device() tailnet.Device {
	slices.SortFunc(n.Addresses, netip.Addr.Compare)
	return tailnet.Device{
		ID: n.ID, Name: n.GivenName, MachineKey: n.MachineKey, Addresses: n.Addresses, Tags: n.Tags,
		Online: n.Online != nil && *n.Online, OnlineUnknown: n.Online == nil,
		Authorized: true, Expired: !n.Expiry.IsZero() && n.Expiry.Before(time.Now()),
		ApprovedRoutes: n.ApprovedRoutes, AdvertisedRoutes: n.AvailableRoutes,
	}
}

// Devices implements tailnet.ControlPlane.
func (c *Client) Devices(ctx context.Context) ([]tailnet.Device, error) {
	const action = "list nodes"
	var reply struct{ Nodes *[]node }
	start := time.Now()
	err := c.do(ctx, call{operation: "list_devices", action: action, method: http.MethodGet, path: "/node", reply: &reply, slow: true})
	if err != nil {
		return nil, err
	}
	if reply.Nodes == nil {
		return nil, c.senseless(action)
	}
	devices := make([]tailnet.Device, len(*reply.Nodes))
	for i, n := range *reply.Nodes {
		if n.ID == "" {
			return nil, c.senseless(action)
		}
		devices[i] = n.device()
	}
	c.keepIfSlow(devices, time.Since(start))
	return devices, nil
}

// onNode makes a call whose path follows the node's own.
func (c *Client) onNode(ctx context.Context, id string, in call) error {
	in.action += " node " + id
	if _, err := strconv.ParseUint(id, 10, 64); err != nil {
		// Calling it gone would have a working device of another control plane replaced.
		return failure(tailnet.Invalid, in.action,
			"it is not a Headscale node; restore the control plane that it joined, or delete its state Secret")
	}
	in.path = "/node/" + id + in.path
	return c.do(ctx, in)
}

// fetchNode is onNode for a call that answers with the node.
func (c *Client) fetchNode(ctx context.Context, id string, in call) (tailnet.Device, error) {
	var reply struct{ Node node }
	in.reply = &reply
	if err := c.onNode(ctx, id, in); err != nil {
		return tailnet.Device{}, err
	}
	if reply.Node.ID != id {
		return tailnet.Device{}, c.senseless(in.action + " node " + id)
	}
	return reply.Node.device(), nil
}

// Device implements tailnet.ControlPlane.
func (c *Client) Device(ctx context.Context, id string) (tailnet.Device, error) {
	return c.fetchNode(ctx, id, call{operation: "get_device", action: "read", method: http.MethodGet})
}

// RenameDevice implements tailnet.ControlPlane.
func (c *Client) RenameDevice(ctx context.Context, id, name string) error {
	err := c.onNode(ctx, id,
		call{operation: "rename_device", action: "rename", method: http.MethodPost, path: "/rename/" + url.PathEscape(name), once: true})
	if err == nil {
		return nil
	}
	// Up to 0.29 a clash and an unknown node are both a 500, so the listing tells which.
	devices, listErr := c.Devices(ctx)
	switch action := "rename node " + id; {
	case listErr != nil:
	case !slices.ContainsFunc(devices, func(d tailnet.Device) bool { return d.ID == id }):
		return failure(tailnet.NotFound, action, "Headscale has no such node")
	case slices.ContainsFunc(devices, func(d tailnet.Device) bool { return d.Name == name && d.ID != id }):
		return failure(tailnet.NameTaken, action, "another node is called %q", name)
	}
	return err
}

// RetagDevice implements tailnet.ControlPlane.
func (c *Client) RetagDevice(ctx context.Context, id string, tags []string) error {
	if err := checkTags("tag node "+id, tags); err != nil {
		return err
	}
	body := struct {
		Tags []string `json:"tags"`
	}{tags}
	err := c.onNode(ctx, id, call{operation: "retag_device", action: "tag", method: http.MethodPost, path: "/tags", body: body})
	if tailnet.Is(err, tailnet.Invalid) {
		return &tailnet.Error{Kind: tailnet.Invalid, Cause: err, Message: fmt.Sprintf(
			"%v; list %s under tagOwners in Headscale's policy", err, strings.Join(tags, ", "))}
	}
	return err
}

// DeleteDevice implements tailnet.ControlPlane.
func (c *Client) DeleteDevice(ctx context.Context, id string) error {
	if _, err := strconv.ParseUint(id, 10, 64); err != nil {
		return nil //nolint:nilerr // Another control plane's ID names nothing here.
	}
	return tailnet.IgnoreNotFound(c.onNode(ctx, id, call{operation: "delete_device", action: "delete", method: http.MethodDelete}))
}

// EditRoutes implements tailnet.RouteApprover.
func (c *Client) EditRoutes(ctx context.Context, id string, approve, revoke []netip.Prefix) (tailnet.Device, error) {
	c.editingRoutes.Lock()
	defer c.editingRoutes.Unlock()
	device, err := c.Device(ctx, id)
	if err != nil {
		return device, err
	}
	routes := slices.DeleteFunc(slices.Clone(device.ApprovedRoutes), func(p netip.Prefix) bool { return slices.Contains(revoke, p) })
	for _, route := range approve {
		if !slices.Contains(routes, route) {
			routes = append(routes, route)
		}
	}
	if slices.Equal(routes, device.ApprovedRoutes) {
		return device, nil
	}
	body := struct {
		Routes []netip.Prefix `json:"routes"`
	}{routes}
	return c.fetchNode(ctx, id,
		call{operation: "approve_routes", action: "approve the routes of", method: http.MethodPost, path: "/approve_routes", body: body})
}
