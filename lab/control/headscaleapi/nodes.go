package headscaleapi

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"tailscale.com/net/tsaddr"

	"github.com/towline-k8s/towline/lab/control/model"
)

func (a *api) routeNodes() {
	a.route("GET", "/node", func(request) (object, error) {
		nodes := []object{}
		for _, d := range a.tailnet.Devices() {
			nodes = append(nodes, node(d, d.PrimaryRoutes))
		}
		return object{"nodes": nodes}, nil
	})
	a.route("DELETE", "/node/{id}", func(r request) (object, error) { return object{}, a.tailnet.DeleteDevice(r.PathValue("id")) })
	a.routeNode("GET", "", func(string, request) error { return nil })
	a.routeNode("POST", "/expire", func(id string, _ request) error { return a.tailnet.ExpireDevice(id) })
	a.routeNode("POST", "/rename/{name}", a.rename)
	a.routeNode("POST", "/tags", a.retag)
	a.routeNode("POST", "/approve_routes", a.approve)
}

// routeNode serves a call that answers with the node.
func (a *api) routeNode(method, path string, edit func(id string, r request) error) {
	a.route(method, "/node/{id}"+path, func(r request) (object, error) {
		if err := edit(r.PathValue("id"), r); err != nil {
			return nil, err
		}
		d, err := a.tailnet.Device(r.PathValue("id"))
		return object{"node": node(d, nil)}, err
	})
}

func (a *api) rename(id string, r request) error {
	if holder, taken := a.tailnet.DeviceNamed(r.PathValue("name")); taken && holder.ID != id {
		return errors.New("node name is not unique")
	}
	if err := a.tailnet.RenameDevice(id, r.PathValue("name")); err != nil {
		return errors.New(err.Error()) // even an unknown node is a 500
	}
	return nil
}

func (a *api) retag(id string, r request) error {
	if err := checkTags(r.Tags); err != nil {
		return err
	}
	if _, err := a.tailnet.Device(id); err != nil {
		return err
	}
	owners := a.tailnet.Policy().TagOwners
	if len(r.Tags) == 0 || slices.ContainsFunc(r.Tags, func(tag string) bool { _, defined := owners[tag]; return !defined }) {
		return invalid(fmt.Sprintf("requested tags %v are invalid or not permitted", r.Tags))
	}
	return a.tailnet.SetDeviceTags(id, r.Tags)
}

func (a *api) approve(id string, r request) error {
	var routes []netip.Prefix
	for _, text := range r.Routes {
		route, err := netip.ParsePrefix(text)
		if err != nil {
			return err
		}
		if routes = append(routes, route); tsaddr.IsExitRoute(route) {
			routes = append(routes, tsaddr.ExitRoutes()...)
		}
	}
	slices.SortFunc(routes, netip.Prefix.Compare)
	if err := a.tailnet.ApproveRoutes(id, slices.Compact(routes)...); err != nil {
		return invalid(err.Error())
	}
	return nil
}

func node(d model.Device, primary []netip.Prefix) object {
	out := object{
		"id": d.ID, "machineKey": d.MachineKey, "name": d.Hostname, "givenName": d.Label, "ipAddresses": []netip.Addr{d.IPv4, d.IPv6},
		"tags": list(d.Tags), "online": d.Connected, "expiry": nil,
		"approvedRoutes": list(d.ApprovedRoutes), "availableRoutes": list(d.AdvertisedRoutes), "subnetRoutes": list(primary),
	}
	if !d.KeyExpiryDisabled {
		out["expiry"] = d.Expires
	}
	return out
}
