package node

import (
	"maps"
	"net/netip"
	"slices"
	"sync"

	"tailscale.com/ipn"
	"tailscale.com/net/tsaddr"
	"tailscale.com/tailcfg"
	"tailscale.com/types/dnstype"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
)

// Peer is another device, or a Tailscale Service or other extra record, which has only a name and addresses.
type Peer struct {
	// Name is in lower case, without a final dot.
	Name string
	// Addrs has IPv4 first.
	Addrs []netip.Addr
	// Tags are a device's. The network map has none for a Tailscale Service.
	Tags []string
	// Routes are the ranges that lead to a device: its addresses and subnets, and not the internet.
	Routes []netip.Prefix
	// Exit is nil unless the peer offers to be an exit node, is approved, and the policy lets this device use it.
	Exit *ExitNode
}

func peerOf(device tailcfg.NodeView) Peer {
	peer := Peer{Name: names.CanonicalDNS(device.Name()), Addrs: addrsOf(device.Addresses()), Tags: device.Tags().AsSlice(),
		Routes: slices.DeleteFunc(device.AllowedIPs().AsSlice(), tsaddr.IsExitRoute)}
	slices.SortFunc(peer.Addrs, netip.Addr.Compare)
	if tsaddr.ContainsExitRoute(device.AllowedIPs()) {
		peer.Exit = exitNodeOf(device, peer.Addrs)
	}
	return peer
}

// ExitNode is a peer that may carry this device's traffic to the internet.
type ExitNode struct {
	ID      tailcfg.StableNodeID
	Offline bool
	// Resolvers answer for names on the internet.
	Resolvers []*dnstype.Resolver
}

func exitNodeOf(device tailcfg.NodeView, addrs []netip.Addr) *ExitNode {
	online, known := device.Online().GetOk()
	exit := &ExitNode{ID: device.StableID(), Offline: known && !online || device.Expired()}
	for _, resolver := range device.ExitNodeDNSResolvers().All() {
		exit.Resolvers = append(exit.Resolvers, resolver.AsStruct())
	}
	if info := device.Hostinfo(); info.Valid() {
		for _, service := range info.Services().All() {
			for _, addr := range addrs {
				if service.Proto == tailcfg.PeerAPI4 && addr.Is4() || service.Proto == tailcfg.PeerAPI6 && addr.Is6() {
					url := "http://" + netip.AddrPortFrom(addr, service.Port).String() + "/dns-query"
					exit.Resolvers = append(exit.Resolvers, &dnstype.Resolver{Addr: url})
				}
			}
		}
	}
	return exit
}

// Resolve gives the addresses of a peer, else of a Tailscale Service or other
// extra record. IPv4 comes first.
func (n *Node) Resolve(name string) []netip.Addr {
	peer, _ := n.PeerNamed(name)
	return slices.Clone(peer.Addrs)
}

// PeerNamed finds the device, else the record, with a full name.
func (n *Node) PeerNamed(name string) (peer Peer, found bool) {
	name = names.CanonicalDNS(name)
	n.consult(func(d *directory, backend tsinternal.Backend) {
		if id, listed := d.ids[name]; listed {
			if device, known := backend.PeerByID(id); known {
				peer, found = peerOf(device), true
			}
		} else if addrs := d.records[name]; addrs != nil {
			peer, found = Peer{Name: name, Addrs: addrs}, true
		}
	})
	return peer, found
}

// PeersAt gives the device and the records that have an address as their own.
func (n *Node) PeersAt(addr netip.Addr) (peers []Peer) {
	n.consult(func(d *directory, backend tsinternal.Backend) {
		if route, ok := backend.PeerForIP(addr); ok && !route.IsSelf && slices.Contains(addrsOf(route.Node.Addresses()), addr) {
			peers = append(peers, peerOf(route.Node))
		}
		for _, name := range d.recordsAt[addr] {
			peers = append(peers, Peer{Name: name, Addrs: d.records[name]})
		}
	})
	return peers
}

// ChangedPeers names the peers that have come, changed or gone since the last call. If all is true,
// it names every peer, and any other is gone. It is for one caller.
func (n *Node) ChangedPeers() (changed []string, all bool) {
	n.consult(func(d *directory, _ tsinternal.Backend) {
		if all = d.changed == nil; all {
			changed = slices.AppendSeq(slices.Collect(maps.Keys(d.ids)), maps.Keys(d.records))
		} else {
			changed = slices.Collect(maps.Keys(d.changed))
		}
		d.changed = map[string]struct{}{}
	})
	return changed, all
}

// ForgetChanges has the next ChangedPeers name every peer.
func (n *Node) ForgetChanges() {
	n.consult(func(d *directory, _ tsinternal.Backend) { d.changed = nil })
}

// consult calls read unless the device has no network map.
func (n *Node) consult(read func(*directory, tsinternal.Backend)) {
	s := n.instance.Load()
	if s == nil {
		return
	}
	s.directory.mu.Lock()
	defer s.directory.mu.Unlock()
	if s.directory.ids != nil || s.directory.build(s.server) {
		read(&s.directory, s.server)
	}
}

// directory indexes the network map by name. It is built on first use after a whole map has
// arrived. From then on a change costs the same however large the tailnet is.
type directory struct {
	mu sync.Mutex
	// ids is nil until it is built.
	ids       map[string]tailcfg.NodeID
	names     map[tailcfg.NodeID]string
	records   map[string][]netip.Addr
	recordsAt map[netip.Addr][]string
	// changed is nil until ChangedPeers has named every peer.
	changed map[string]struct{}
}

func (d *directory) build(backend tsinternal.Backend) bool {
	nm := backend.NetMapWithPeers()
	if nm == nil {
		return false
	}
	d.ids, d.names = make(map[string]tailcfg.NodeID, len(nm.Peers)), make(map[tailcfg.NodeID]string, len(nm.Peers))
	d.records, d.recordsAt = map[string][]netip.Addr{}, map[netip.Addr][]string{}
	for _, record := range nm.DNS.ExtraRecords {
		if addr, err := netip.ParseAddr(record.Value); err == nil {
			name := names.CanonicalDNS(record.Name)
			d.records[name], d.recordsAt[addr] = append(d.records[name], addr), append(d.recordsAt[addr], name)
		}
	}
	for _, addrs := range d.records {
		slices.SortFunc(addrs, netip.Addr.Compare)
	}
	for _, device := range nm.Peers {
		d.add(device)
	}
	return true
}

// notice follows one of the backend's notifications. Each whole map comes with a change of the device
// itself, and each watch begins with the state, so what a broken watch has missed is not lost.
func (d *directory) notice(backend tsinternal.Backend, note *ipn.Notify) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if note.SelfChange != nil || note.State != nil {
		d.ids, d.changed = nil, nil
	}
	if d.ids == nil {
		return
	}
	// The backend is asked, as the directory may have been built from a later map than the notification's.
	update := func(id tailcfg.NodeID) {
		d.remove(id)
		if device, known := backend.PeerByID(id); known {
			d.add(device)
		}
	}
	for _, id := range note.PeersRemoved {
		update(id)
	}
	for _, device := range note.PeersChanged {
		update(device.ID)
	}
}

func (d *directory) add(device tailcfg.NodeView) {
	if name := names.CanonicalDNS(device.Name()); name != "" {
		d.ids[name], d.names[device.ID()] = device.ID(), name
		d.touch(name)
	}
}

func (d *directory) remove(id tailcfg.NodeID) {
	name, listed := d.names[id]
	if !listed {
		return
	}
	delete(d.names, id)
	if d.ids[name] == id { // Else the name has passed to another device.
		delete(d.ids, name)
	}
	d.touch(name)
}

func (d *directory) touch(name string) {
	if d.changed != nil {
		d.changed[name] = struct{}{}
	}
}
