package model

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
	"tailscale.com/util/dnsname"
)

const nodeKeyLifetime = 180 * 24 * time.Hour

// Device is a snapshot of a device.
type Device struct {
	// ID is the stable node ID, and LegacyID the number that it replaced.
	ID       string
	LegacyID tailcfg.NodeID
	// Name is the full MagicDNS name with no final dot, and Label its first part.
	Name, Label string
	// Hostname is what the device calls itself.
	Hostname   string
	IPv4, IPv6 netip.Addr
	// User is the owner's login name. A tagged device has none.
	User string
	Tags []string

	MachineKey key.MachinePublic
	NodeKey    key.NodePublic
	// AuthKeyID names the auth key of the latest login.
	AuthKeyID string

	Authorized, Ephemeral, Connected bool
	Expired, KeyExpiryDisabled       bool
	Created, LastSeen, Expires       time.Time

	AdvertisedRoutes, ApprovedRoutes []netip.Prefix
	// PrimaryRoutes are the subnets that clients send to this device.
	PrimaryRoutes []netip.Prefix
	// Endpoints are the WireGuard addresses that the device announces.
	Endpoints []netip.AddrPort
	// Hostinfo is the device's latest description of itself.
	Hostinfo tailcfg.HostinfoView
}

// node is a device's live state. Its slices are replaced, never edited, so
// network maps may share them.
type node struct {
	id         tailcfg.NodeID
	stable     string
	label      string
	namePinned bool // an administrator chose the label, so it ignores the hostname
	addrs      addrPair
	user       string
	tags       []string

	machineKey key.MachinePublic
	nodeKey    key.NodePublic
	discoKey   key.DiscoPublic
	authKeyID  string
	capVersion tailcfg.CapabilityVersion

	authorized, ephemeral, expiryDisabled bool
	wireGuardOnly                         bool
	created, lastSeen, expires            time.Time
	streams                               int

	hostinfo       tailcfg.HostinfoView
	publicInfo     tailcfg.HostinfoView // what peers see of it
	endpoints      []netip.AddrPort
	approvedRoutes []netip.Prefix
	offers         map[string]*tailcfg.VIPService // by Service name
	offersHash     string
	preferredHost  *node // see PreferHost
}

func (n *node) stableID() string { return n.stable }
func (n *node) connected() bool  { return n.streams > 0 }

func (n *node) expired(now time.Time) bool {
	return !n.expiryDisabled && !now.Before(n.expires)
}

// admitted reports whether the node may exchange traffic.
func (n *node) admitted(now time.Time) bool { return n.authorized && !n.expired(now) }

func (n *node) advertisedRoutes() []netip.Prefix { return n.hostinfo.RoutableIPs().AsSlice() }

// enabledRoutes returns the routes that are both advertised and approved.
func (n *node) enabledRoutes() []netip.Prefix {
	return slices.DeleteFunc(n.advertisedRoutes(), func(p netip.Prefix) bool {
		return !slices.Contains(n.approvedRoutes, p)
	})
}

func (t *Tailnet) primaryRoutes(n *node) []netip.Prefix {
	return slices.DeleteFunc(n.enabledRoutes(), func(p netip.Prefix) bool { return t.routePrimary[p] != n })
}

func (t *Tailnet) device(n *node) Device {
	return Device{
		ID: n.stableID(), LegacyID: n.id,
		Name: t.fqdn(n.label), Label: n.label, Hostname: n.hostinfo.Hostname(),
		IPv4: n.addrs.v4, IPv6: n.addrs.v6,
		User: n.user, Tags: slices.Clone(n.tags),
		MachineKey: n.machineKey, NodeKey: n.nodeKey, AuthKeyID: n.authKeyID,
		Authorized: n.authorized, Ephemeral: n.ephemeral, Connected: n.connected(),
		Expired: n.expired(time.Now()), KeyExpiryDisabled: n.expiryDisabled,
		Created: n.created, LastSeen: n.lastSeen, Expires: n.expires,
		AdvertisedRoutes: n.advertisedRoutes(),
		ApprovedRoutes:   slices.Clone(n.approvedRoutes),
		PrimaryRoutes:    t.primaryRoutes(n),
		Endpoints:        slices.Clone(n.endpoints),
		Hostinfo:         n.hostinfo,
	}
}

// Devices returns every device, oldest first.
func (t *Tailnet) Devices() []Device {
	t.mu.Lock()
	defer t.mu.Unlock()
	out := make([]Device, len(t.nodes))
	for i, n := range t.nodes {
		out[i] = t.device(n)
	}
	return out
}

// Device returns the device with the given stable or legacy ID.
func (t *Tailnet) Device(id string) (Device, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n, err := t.nodeByID(id)
	if err != nil {
		return Device{}, err
	}
	return t.device(n), nil
}

// DeviceNamed returns the device with the given label or full MagicDNS name.
func (t *Tailnet) DeviceNamed(name string) (Device, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.nodeByLabel(t.labelOf(name))
	if n == nil {
		return Device{}, false
	}
	return t.device(n), true
}

// AddOfflineDevice adds a device that has never connected, as if someone else
// had left it behind. With no tags it belongs to [DefaultUser].
func (t *Tailnet) AddOfflineDevice(hostname string, tags ...string) (d Device) {
	t.change(func() { d = t.device(t.addOffline(hostname, tags)) })
	return d
}

// AddCrowd adds n such devices in one step, named prefix0 and so on.
func (t *Tailnet) AddCrowd(n int, prefix string, tags ...string) {
	t.change(func() {
		for i := range n {
			t.addOffline(prefix+strconv.Itoa(i), tags)
		}
	})
}

// WireGuardPeer is a machine that runs WireGuard without Tailscale, and never calls the control plane.
type WireGuardPeer struct {
	Hostname string
	Key      key.NodePublic
	Endpoint netip.AddrPort
}

// AddWireGuardPeers adds such machines in one step.
func (t *Tailnet) AddWireGuardPeers(peers []WireGuardPeer, tags ...string) {
	t.change(func() {
		for _, peer := range peers {
			n := t.addOffline(peer.Hostname, tags)
			n.nodeKey, n.endpoints, n.wireGuardOnly = peer.Key, []netip.AddrPort{peer.Endpoint}, true
		}
	})
}

func (t *Tailnet) addOffline(hostname string, tags []string) *node {
	n := t.addNode(key.NewMachine().Public(), time.Now().Add(-time.Hour))
	n.nodeKey, n.authorized = key.NewNode().Public(), true
	n.setOwner(DefaultUser, tags)
	t.setHostinfo(n, &tailcfg.Hostinfo{Hostname: hostname, OS: "linux"})
	return n
}

// DeleteDevice removes a device. It is not told: its map stream ends, and its
// further map requests get 404.
func (t *Tailnet) DeleteDevice(id string) error {
	return t.updateNode(id, func(n *node) error { t.removeNode(n); return nil })
}

// ExpireDevice expires a device's node key now, so that it must log in again.
func (t *Tailnet) ExpireDevice(id string) error {
	return t.updateNode(id, func(n *node) error { n.expire(time.Now()); return nil })
}

// SetKeyExpiryDisabled says whether a device's node key lasts for ever.
func (t *Tailnet) SetKeyExpiryDisabled(id string, disabled bool) error {
	return t.updateNode(id, func(n *node) error { n.expiryDisabled = disabled; return nil })
}

// AuthorizeDevice gives or withdraws a device's approval.
func (t *Tailnet) AuthorizeDevice(id string, authorized bool) error {
	return t.updateNode(id, func(n *node) error { n.authorized = authorized; return nil })
}

// RenameDevice gives a device a name that no longer follows its hostname. A name
// that is taken gets a suffix. The empty name goes back to the hostname.
func (t *Tailnet) RenameDevice(id, name string) error {
	return t.updateNode(id, func(n *node) error {
		label := t.labelOf(name)
		if err := dnsname.ValidLabel(label); name != "" && err != nil {
			return refuse("invalid name: %v", err)
		}
		n.namePinned = name != ""
		t.assignLabel(n, cmp.Or(label, n.hostinfo.Hostname()))
		return nil
	})
}

// SetDeviceTags replaces a device's tags.
func (t *Tailnet) SetDeviceTags(id string, tags []string) error {
	return t.updateNode(id, func(n *node) error {
		if len(tags) == 0 && len(n.tags) > 0 {
			return refuse("tagged nodes cannot be untagged without reauth")
		}
		if err := checkTagSyntax(tags); err != nil {
			return err
		}
		if len(tags) > 0 {
			n.user, n.tags = "", sortedSet(tags)
		}
		return nil
	})
}

// SetDeviceIPv4 moves a device to a free address of the tailnet's range.
func (t *Tailnet) SetDeviceIPv4(id string, addr netip.Addr) error {
	return t.updateNode(id, func(n *node) error {
		if err := t.checkFreeIPv4(addr); addr != n.addrs.v4 && err != nil {
			return err
		}
		n.addrs.v4 = addr
		return nil
	})
}

// ApproveRoutes replaces a device's approved routes, advertised or not.
func (t *Tailnet) ApproveRoutes(id string, routes ...netip.Prefix) error {
	return t.updateNode(id, func(n *node) error {
		for _, p := range routes {
			if !p.IsValid() || p != p.Masked() {
				return refuse("route %s has non-address bits set", p)
			}
		}
		n.approvedRoutes = slices.Clone(routes)
		return nil
	})
}

func (t *Tailnet) updateNode(id string, edit func(*node) error) error {
	return t.update(func() error {
		n, err := t.nodeByID(id)
		if err != nil {
			return err
		}
		return edit(n)
	})
}

func (t *Tailnet) addNode(machine key.MachinePublic, now time.Time) *node {
	n := &node{
		id: tailcfg.NodeID(t.nextID()), addrs: t.allocateAddrs(), machineKey: machine,
		created: now, lastSeen: now, expires: now.Add(nodeKeyLifetime),
		hostinfo: new(tailcfg.Hostinfo).View(),
	}
	n.stable = fmt.Sprintf("n%06dCNTRL", n.id)
	if t.config.Headscale != nil {
		n.stable = strconv.FormatInt(int64(n.id), 10)
	}
	t.nodes = append(t.nodes, n)
	return n
}

func (t *Tailnet) removeNode(n *node) {
	t.nodes = slices.DeleteFunc(t.nodes, func(other *node) bool { return other == n })
}

// setOwner applies a login. Tagged devices belong to no user and do not expire.
func (n *node) setOwner(user string, tags []string) {
	n.user, n.tags, n.expiryDisabled = user, sortedSet(tags), len(tags) > 0
	if len(tags) > 0 {
		n.user = ""
	}
}

func (n *node) expire(now time.Time) {
	// A little in the past, so that the client's clock agrees.
	n.expires, n.expiryDisabled = now.Add(-time.Second), false
}

// setHostinfo records a node's description of itself, and acts on a new
// hostname and new routes.
func (t *Tailnet) setHostinfo(n *node, info *tailcfg.Hostinfo) {
	if n.label == "" || (!n.namePinned && info.Hostname != n.hostinfo.Hostname()) {
		t.assignLabel(n, info.Hostname)
	}
	if t.modes.routeApproval.get("", n.tags) == AutoApproval {
		known := slices.Concat(n.advertisedRoutes(), n.approvedRoutes)
		for _, p := range info.RoutableIPs {
			if !slices.Contains(known, p) && t.config.Headscale.approves(n, p) {
				n.approvedRoutes = append(slices.Clip(n.approvedRoutes), p)
			}
		}
	}
	if info.ServicesHash == "" {
		n.offers, n.offersHash = nil, ""
	}
	public := info.Clone()
	public.ServicesHash, public.NetInfo = "", nil
	n.hostinfo, n.publicInfo = info.View(), public.View()
}

func (t *Tailnet) findNode(match func(*node) bool) *node {
	if i := slices.IndexFunc(t.nodes, match); i >= 0 {
		return t.nodes[i]
	}
	return nil
}

func (t *Tailnet) nodeByID(id string) (*node, error) {
	n := t.findNode(func(n *node) bool { return n.stableID() == id || strconv.FormatInt(int64(n.id), 10) == id })
	if n == nil {
		return nil, &NotFoundError{"device"}
	}
	return n, nil
}

func (t *Tailnet) nodeByLabel(label string) *node {
	return t.findNode(func(n *node) bool { return strings.EqualFold(n.label, label) })
}

func sortedSet(items []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
