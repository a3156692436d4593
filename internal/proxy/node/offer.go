package node

import (
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"tailscale.com/ipn"
	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/internal/contract/names"
)

// Service is how the device hosts one Tailscale Service.
type Service struct {
	// TCPPorts reach the Handler, and are reported to the control plane.
	TCPPorts []uint16
	// Advertised asks for traffic. Without it, what still arrives is served.
	Advertised bool
}

func (s Service) equal(other Service) bool {
	return s.Advertised == other.Advertised && slices.Equal(s.TCPPorts, other.TCPPorts)
}

// Routing is what the device offers as a router.
type Routing struct {
	// Routes has both default routes for an exit node.
	Routes       []netip.Prefix
	AppConnector bool
}

// Equal reports whether both offer the same.
func (r Routing) Equal(other Routing) bool {
	return r.AppConnector == other.AppConnector && slices.Equal(r.Routes, other.Routes)
}

// offer is all that the device should tell the tailnet about.
type offer struct {
	version  uint64
	services map[tailcfg.ServiceName]Service
	// addresses are shared addresses that are advertised as routes.
	addresses map[netip.Addr]bool
	routing   Routing
	funnel    bool
	// withdrawn advertises none of it any more.
	withdrawn bool
}

func newOffer() offer {
	return offer{services: map[tailcfg.ServiceName]Service{}, addresses: map[netip.Addr]bool{}}
}

// applied is the offer that an instance has put into effect.
type applied struct {
	offer
	funnelTarget ipn.HostPort
}

// Host configures a Tailscale Service. Like all changes to what the device
// offers, it is applied in a batch, and then shows in the Status.
func (n *Node) Host(name tailcfg.ServiceName, service Service) {
	n.editOffer(func(o *offer) bool {
		old, known := o.services[name]
		o.services[name] = service
		return !known || !old.equal(service)
	})
}

// Unhost forgets a Tailscale Service.
func (n *Node) Unhost(name tailcfg.ServiceName) {
	n.editOffer(func(o *offer) bool {
		_, known := o.services[name]
		delete(o.services, name)
		return known
	})
}

// Advertise starts or stops offering a route to one shared address.
func (n *Node) Advertise(addr netip.Addr, on bool) {
	n.editOffer(func(o *offer) bool {
		was := o.addresses[addr]
		delete(o.addresses, addr)
		if on {
			o.addresses[addr] = true
		}
		return was != on
	})
}

// SetRouting replaces the advertised routes, keeping those that an app connector has learned.
func (n *Node) SetRouting(routing Routing) {
	n.editOffer(func(o *offer) bool {
		old := o.routing
		o.routing = routing
		return !old.Equal(routing)
	})
}

// SetFunnel opens or closes port 443 of the device's name to the internet.
func (n *Node) SetFunnel(open bool) {
	n.editOffer(func(o *offer) bool {
		old := o.funnel
		o.funnel = open
		return old != open
	})
}

// Withdraw stops advertising for good, and keeps serving what still arrives.
// It reports whether there were shared addresses or other routes to withdraw.
func (n *Node) Withdraw() (services, routes bool) {
	n.editOffer(func(o *offer) bool {
		services = len(o.services)+len(o.addresses) > 0
		routes = len(o.routing.Routes) > 0 || o.routing.AppConnector
		o.withdrawn = true
		return true
	})
	return services, routes
}

func (n *Node) editOffer(edit func(*offer) (changed bool)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if edit(&n.offer) {
		n.offer.version++
		n.poke()
	}
}

// applyOffer reports whether it changed anything. It waits for the device to
// run, so that no traffic is drawn to one that cannot be reached yet.
func (n *Node) applyOffer(s *instance) (bool, error) {
	defer s.server.RestoreFilter()
	nm := s.server.NetMapNoPeers()
	if nm == nil || s.server.State() != ipn.Running {
		return false, nil
	}
	n.mu.Lock()
	want := applied{offer: n.offer}
	if want.funnel {
		want.funnelTarget = ipn.HostPort(net.JoinHostPort(names.CanonicalDNS(nm.SelfName()), "443"))
	}
	unchanged := want.version == s.applied.version && want.funnelTarget == s.applied.funnelTarget
	if !unchanged {
		want.services, want.addresses = maps.Clone(want.services), maps.Clone(want.addresses)
	}
	n.mu.Unlock()
	if unchanged {
		return false, nil
	}

	if want.withdrawn {
		want.withdraw(s)
	}
	if err := s.applyServeConfig(want); err != nil {
		return false, err
	}
	if err := s.applyAdvertisements(want.offer); err != nil {
		return false, err
	}
	s.applied = want
	s.acks.expect(want.services, time.Now())
	time.AfterFunc(ackTimeout, n.poke)
	return true, nil
}

func (a *applied) withdraw(s *instance) {
	for name, service := range a.services {
		service.Advertised = false
		a.services[name] = service
	}
	a.routing, a.addresses = Routing{}, nil
	if s.server.Prefs().AdvertiseRoutes().Len() > 0 {
		// Clients that have not moved yet still use the routes, whose packets the backend's next filter would drop.
		s.server.PinFilter()
	}
}

func (s *instance) applyServeConfig(want applied) error {
	samePorts := func(a, b Service) bool { return slices.Equal(a.TCPPorts, b.TCPPorts) }
	if s.applied.version != 0 && want.funnelTarget == s.applied.funnelTarget && maps.EqualFunc(want.services, s.applied.services, samePorts) {
		return nil
	}
	config := &ipn.ServeConfig{Services: make(map[tailcfg.ServiceName]*ipn.ServiceConfig, len(want.services))}
	for name, service := range want.services {
		// An empty handler has the port intercepted, and leaves its flows to ours.
		ports := make(map[uint16]*ipn.TCPPortHandler, len(service.TCPPorts))
		for _, port := range service.TCPPorts {
			ports[port] = &ipn.TCPPortHandler{}
		}
		config.Services[name] = &ipn.ServiceConfig{TCP: ports}
	}
	if want.funnelTarget != "" {
		config.AllowFunnel = map[ipn.HostPort]bool{want.funnelTarget: true}
	}
	if err := s.server.SetServeConfig(config, ""); err != nil {
		return fmt.Errorf("configuring Tailscale Services: %w", err)
	}
	return nil
}

func (s *instance) applyAdvertisements(want offer) error {
	edit := &ipn.MaskedPrefs{AdvertiseServicesSet: true}
	for name, service := range want.services {
		if service.Advertised {
			edit.AdvertiseServices = append(edit.AdvertiseServices, name.String())
		}
	}
	slices.Sort(edit.AdvertiseServices)

	if !want.routing.Equal(s.applied.routing) || !maps.Equal(want.addresses, s.applied.addresses) {
		edit.AdvertiseRoutesSet, edit.AppConnectorSet = true, true
		edit.AdvertiseRoutes = slices.Clone(want.routing.Routes)
		for _, addr := range slices.SortedFunc(maps.Keys(want.addresses), netip.Addr.Compare) {
			edit.AdvertiseRoutes = append(edit.AdvertiseRoutes, netip.PrefixFrom(addr, addr.BitLen()))
		}
		edit.AppConnector.Advertise = want.routing.AppConnector
		if want.routing.AppConnector && !s.applied.routing.AppConnector {
			s.restoreLearnedRoutes()
		}
		for _, route := range s.server.Prefs().AdvertiseRoutes().All() {
			learned := !slices.Contains(s.applied.routing.Routes, route) && !slices.Contains(want.routing.Routes, route)
			if learned && want.routing.AppConnector {
				edit.AdvertiseRoutes = append(edit.AdvertiseRoutes, route)
			}
		}
	}
	if _, err := s.server.EditPrefs(edit); err != nil {
		return fmt.Errorf("advertising Services and routes: %w", err)
	}
	return nil
}

// restoreLearnedRoutes advertises what an app connector has stored. The library
// takes those routes to be in the preferences still, which tsnet empties at each start.
func (s *instance) restoreLearnedRoutes() {
	stored, err := s.server.ReadRouteInfo()
	if err != nil {
		return // The connector starts with nothing too, and learns its routes anew.
	}
	routes := stored.Control
	for _, addrs := range stored.Domains {
		for _, addr := range addrs {
			routes = append(routes, netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
	if err := s.server.AdvertiseRoute(routes...); err != nil {
		slog.Warn("cannot advertise the app connector's stored routes", "error", err)
	}
}
