package headscale

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"go4.org/netipx"
	"tailscale.com/net/tsaddr"

	"github.com/towline-k8s/towline/internal/tailnet"
)

// claims are the addresses that this process has handed out.
type claims struct {
	mu     sync.Mutex
	byName map[string]tailnet.SharedAddress
}

// SharedAddresses implements tailnet.ControlPlane, for this client's claims.
func (c *Client) SharedAddresses(context.Context) ([]tailnet.SharedAddress, error) {
	c.claims.mu.Lock()
	defer c.claims.mu.Unlock()
	return slices.Collect(maps.Values(c.claims.byName)), nil
}

// Hosts implements tailnet.ControlPlane.
func (c *Client) Hosts(context.Context, string) ([]string, error) { return nil, nil }

// Claim implements tailnet.ControlPlane. It never picks an address that a node holds,
// or that a stranger advertises. A pinned one may be advertised, by another cluster.
func (c *Client) Claim(ctx context.Context, claim tailnet.Claim) (tailnet.SharedAddress, error) {
	action := fmt.Sprintf("give %q an address", claim.Name)
	devices, err := c.recentDevices(ctx)
	if err != nil {
		return tailnet.SharedAddress{}, err
	}
	// In a zone of their own, names cannot clash with nodes'.
	if c.hosting.Zone == "" && slices.ContainsFunc(devices, func(d tailnet.Device) bool { return d.Name == claim.Name }) {
		return tailnet.SharedAddress{}, failure(tailnet.NameTaken, action,
			"a node has that name; remove or rename the node, or choose another hostname")
	}

	c.claims.mu.Lock()
	defer c.claims.mu.Unlock()
	address := c.claims.byName[claim.Name]
	holder := c.holders(claim, devices)
	switch {
	case claim.Address.IsValid():
		if who := holder(claim.Address); who != "" {
			return tailnet.SharedAddress{}, failure(tailnet.NoAddress, action,
				"%s belongs to %s; choose another in towline.dev/address", claim.Address, who)
		}
		address.Addresses = []netip.Addr{claim.Address}
	case len(address.Addresses) == 0 || holder(address.Addresses[0]) != "":
		addr, err := c.allocate(action, claim.Name, holder, routers(claim, devices))
		if err != nil {
			return tailnet.SharedAddress{}, err
		}
		address.Addresses = []netip.Addr{addr}
	}
	address.Name, address.Tags, address.TCPPorts, address.Local = claim.Name, claim.Tags, claim.TCPPorts, true
	if !slices.Contains(address.Owners, claim.OwnerKey()) {
		address.Owners = append(slices.Clip(address.Owners), claim.OwnerKey())
	}
	if c.claims.byName == nil {
		c.claims.byName = map[string]tailnet.SharedAddress{}
	}
	c.claims.byName[claim.Name] = address
	return address, nil
}

// holders gives a look-up of what keeps an address from the claim, if anything.
func (c *Client) holders(claim tailnet.Claim, devices []tailnet.Device) func(netip.Addr) string {
	held := map[netip.Addr]string{c.hosting.DNSAddress: "Towline's nameserver", tsaddr.TailscaleServiceIP(): "MagicDNS"}
	for name, address := range c.claims.byName {
		if name != claim.Name {
			held[address.Addresses[0]] = fmt.Sprintf("the shared address %q", name)
		}
	}
	for _, device := range devices {
		for _, addr := range device.Addresses {
			held[addr] = fmt.Sprintf("node %q", device.Name)
		}
	}
	return func(addr netip.Addr) string {
		if who := held[addr]; who != "" || claim.Holder == nil {
			return who
		}
		return claim.Holder(addr)
	}
}

// routers leaves out the claimant's own replicas. After a restore, they still
// advertise the addresses that their objects are about to ask for again.
func routers(claim tailnet.Claim, devices []tailnet.Device) []tailnet.Device {
	return slices.DeleteFunc(slices.Clone(devices), func(device tailnet.Device) bool {
		return len(device.AdvertisedRoutes) == 0 || claim.Replica != nil && claim.Replica(device)
	})
}

func (c *Client) allocate(action, name string, holder func(netip.Addr) string, devices []tailnet.Device) (netip.Addr, error) {
	if !c.hosting.Range.IsValid() {
		return netip.Addr{}, failure(tailnet.NoAddress, action,
			"there is no range to take it from; set headscale.addressRange, or pin one with towline.dev/address")
	}
	var routes netipx.IPSetBuilder
	for _, device := range devices {
		for _, route := range device.AdvertisedRoutes {
			if !tsaddr.IsExitRoute(route) {
				routes.AddPrefix(route)
			}
		}
	}
	advertised, _ := routes.IPSet() // it leaves out what is invalid
	for addr := range candidates(c.hosting.Range, name) {
		if tsaddr.IsTailscaleIP(addr) && !advertised.Contains(addr) && holder(addr) == "" {
			return addr, nil
		}
	}
	return netip.Addr{}, failure(tailnet.NoAddress, action,
		"the range %s is full, counting what nodes hold or advertise; widen headscale.addressRange, or remove a shared Service or Ingress",
		c.hosting.Range)
}

// candidates goes once round a range, without its first and last address. It
// starts from a hash of the name, so that a name tends to get its address back,
// and an address that clients still remember seldom goes straight to another.
func candidates(prefix netip.Prefix, name string) iter.Seq[netip.Addr] {
	first, count := binary.BigEndian.Uint32(prefix.Addr().AsSlice())+1, uint32(1)<<(32-prefix.Bits())-2
	start := crc32.ChecksumIEEE([]byte(name)) % count
	return func(yield func(netip.Addr) bool) {
		for i := range count {
			if !yield(netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, first+(start+i)%count)))) {
				return
			}
		}
	}
}

// Release implements tailnet.ControlPlane.
func (c *Client) Release(ctx context.Context, name, owner string) error {
	if err := ctx.Err(); err != nil {
		return &tailnet.Error{Kind: tailnet.Unavailable, Cause: err, Message: fmt.Sprintf("cannot release %q: the call was cancelled", name)}
	}
	c.claims.mu.Lock()
	defer c.claims.mu.Unlock()
	address := c.claims.byName[name]
	address.Owners = slices.DeleteFunc(slices.Clone(address.Owners), func(o string) bool { return o == owner })
	if len(address.Owners) == 0 {
		delete(c.claims.byName, name)
	} else {
		c.claims.byName[name] = address
	}
	return nil
}
