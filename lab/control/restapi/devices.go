package restapi

import (
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/towline-k8s/towline/lab/control/model"
)

type deviceReply struct {
	ID                 string    `json:"id"`
	NodeID             string    `json:"nodeId"`
	Name               string    `json:"name"`
	Hostname           string    `json:"hostname"`
	Addresses          []string  `json:"addresses"`
	User               string    `json:"user"`
	Tags               []string  `json:"tags,omitempty"`
	OS                 string    `json:"os"`
	ClientVersion      string    `json:"clientVersion"`
	MachineKey         string    `json:"machineKey"`
	NodeKey            string    `json:"nodeKey"`
	Authorized         bool      `json:"authorized"`
	IsEphemeral        bool      `json:"isEphemeral,omitempty"`
	IsExternal         bool      `json:"isExternal"`
	ConnectedToControl bool      `json:"connectedToControl"`
	KeyExpiryDisabled  bool      `json:"keyExpiryDisabled"`
	Created            time.Time `json:"created"`
	Expires            time.Time `json:"expires"`
	LastSeen           time.Time `json:"lastSeen,omitzero"`
	*routesReply
}

type routesReply struct {
	Advertised []netip.Prefix `json:"advertisedRoutes"`
	Enabled    []netip.Prefix `json:"enabledRoutes"`
}

func newRoutesReply(d model.Device) *routesReply {
	return &routesReply{orEmpty(d.AdvertisedRoutes), orEmpty(d.ApprovedRoutes)}
}

func newDeviceReply(d model.Device, query url.Values) deviceReply {
	out := deviceReply{
		ID: strconv.FormatInt(int64(d.LegacyID), 10), NodeID: d.ID, Name: d.Name, Hostname: d.Hostname,
		Addresses: []string{d.IPv4.String(), d.IPv6.String()}, User: d.User, Tags: d.Tags,
		OS: d.Hostinfo.OS(), ClientVersion: d.Hostinfo.IPNVersion(),
		MachineKey: d.MachineKey.String(), NodeKey: d.NodeKey.String(),
		Authorized: d.Authorized, IsEphemeral: d.Ephemeral, ConnectedToControl: d.Connected,
		KeyExpiryDisabled: d.KeyExpiryDisabled, Created: apiTime(d.Created), Expires: apiTime(d.Expires),
	}
	if !d.Connected {
		out.LastSeen = apiTime(d.LastSeen)
	}
	if query.Get("fields") == "all" {
		out.routesReply = newRoutesReply(d)
	}
	return out
}

// filterable returns the values of each field that a listing can filter by.
func (d deviceReply) filterable() url.Values {
	flag := func(b bool) []string { return []string{strconv.FormatBool(b)} }
	return url.Values{
		"id": {d.ID}, "nodeId": {d.NodeID}, "name": {d.Name}, "hostname": {d.Hostname},
		"addresses": d.Addresses, "user": {d.User}, "tags": d.Tags, "os": {d.OS},
		"clientVersion": {d.ClientVersion}, "machineKey": {d.MachineKey}, "nodeKey": {d.NodeKey},
		"authorized": flag(d.Authorized), "isEphemeral": flag(d.IsEphemeral), "isExternal": flag(d.IsExternal),
		"connectedToControl": flag(d.ConnectedToControl), "keyExpiryDisabled": flag(d.KeyExpiryDisabled),
	}
}

func (d deviceReply) matches(filters url.Values) bool {
	for name, wanted := range filters {
		fields := d.filterable()
		if slices.ContainsFunc(wanted, func(v string) bool { return !slices.Contains(fields[name], v) }) {
			return false
		}
	}
	return true
}

// deviceEdit is the body of any of the POST calls on a device.
type deviceEdit struct {
	Name              string         `json:"name"`
	Tags              []string       `json:"tags"`
	Authorized        bool           `json:"authorized"`
	KeyExpiryDisabled bool           `json:"keyExpiryDisabled"`
	IPv4              netip.Addr     `json:"ipv4"`
	Routes            []netip.Prefix `json:"routes"`
}

func (a *api) routeDevices() {
	const device = root + "/device/{id}"
	t := a.tailnet
	edit := func(path string, apply func(id string, e deviceEdit) error) {
		a.route("POST "+device+path, withBody(func(r request, e deviceEdit) (any, error) {
			if err := a.checkTags(r.caller, e.Tags); err != nil {
				return nil, err
			}
			return nil, apply(r.PathValue("id"), e)
		}), ScopeDevices)
	}
	edit("/name", func(id string, e deviceEdit) error { return t.RenameDevice(id, e.Name) })
	edit("/tags", func(id string, e deviceEdit) error { return t.SetDeviceTags(id, e.Tags) })
	edit("/authorized", func(id string, e deviceEdit) error { return t.AuthorizeDevice(id, e.Authorized) })
	edit("/key", func(id string, e deviceEdit) error { return t.SetKeyExpiryDisabled(id, e.KeyExpiryDisabled) })
	edit("/ip", func(id string, e deviceEdit) error { return t.SetDeviceIPv4(id, e.IPv4) })

	a.route("GET "+tailnetRoot+"/devices", a.listDevices, ScopeDevices)
	a.route("GET "+device, a.getDevice, ScopeDevices)
	a.route("DELETE "+device, func(r request) (any, error) { return nil, t.DeleteDevice(r.PathValue("id")) }, ScopeDevices)
	a.route("POST "+device+"/expire", func(r request) (any, error) { return nil, t.ExpireDevice(r.PathValue("id")) }, ScopeDevices)
	a.route("GET "+device+"/routes", a.getRoutes, ScopeRoutes)
	a.route("POST "+device+"/routes", withBody(a.setRoutes), ScopeRoutes)
}

func (a *api) listDevices(r request) (any, error) {
	query, filters := r.URL.Query(), r.URL.Query()
	filters.Del("fields")
	if a.tailnet.Dialect().IgnoresFilters {
		clear(filters)
	}
	if fields := query.Get("fields"); fields != "" && fields != "default" && fields != "all" {
		return nil, badRequest("invalid fields %q", fields)
	}
	for name := range filters {
		if !(deviceReply{}).filterable().Has(name) {
			return nil, badRequest("cannot filter devices by %q", name)
		}
	}
	devices := []deviceReply{}
	for _, d := range a.tailnet.Devices() {
		if reply := newDeviceReply(d, query); reply.matches(filters) {
			devices = append(devices, reply)
		}
	}
	return struct {
		Devices []deviceReply `json:"devices"`
	}{devices}, nil
}

func (a *api) getDevice(r request) (any, error) {
	d, err := a.tailnet.Device(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return newDeviceReply(d, r.URL.Query()), nil
}

func (a *api) getRoutes(r request) (any, error) {
	d, err := a.tailnet.Device(r.PathValue("id"))
	return newRoutesReply(d), err
}

func (a *api) setRoutes(r request, e deviceEdit) (any, error) {
	if err := a.tailnet.ApproveRoutes(r.PathValue("id"), e.Routes...); err != nil {
		return nil, err
	}
	return a.getRoutes(r)
}
