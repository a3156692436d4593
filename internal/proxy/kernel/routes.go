package kernel

import (
	"net/netip"
	"slices"

	"tailscale.com/types/ipproto"

	"github.com/towline-k8s/towline/internal/proxy/l4"
)

// MaxBackends is the most backends that the kernel shares a port among. One
// with more is served in user space.
const MaxBackends = 32

// Side is where a flow comes from.
type Side uint8

// The sides.
const (
	Tailnet Side = iota
	Cluster
)

// Match selects flows by what their client dials.
type Match struct {
	From Side
	// Protocol is zero for every protocol.
	Protocol ipproto.Proto
	// To has port zero for every port. From the cluster, the ports that a
	// standalone egress proxy keeps for itself are not among those.
	To netip.AddrPort
}

// OnPort matches one TCP or UDP port, or with port zero all of them.
func OnPort(from Side, network l4.Network, addr netip.Addr, port uint16) Match {
	protocol := ipproto.TCP
	if network == l4.UDP {
		protocol = ipproto.UDP
	}
	return Match{from, protocol, netip.AddrPortFrom(addr, port)}
}

// OnAddress matches every protocol and port.
func OnAddress(from Side, addr netip.Addr) Match {
	return Match{From: from, To: netip.AddrPortFrom(addr, 0)}
}

// Route is where flows go.
type Route struct {
	// Backends share flows from the tailnet at random, and the first takes all
	// from the cluster. Under OnAddress their ports are zero, and a flow keeps
	// its own. Those of another family than the client's are out of the kernel's
	// reach. With none left, user space takes the flows.
	Backends []netip.AddrPort
	// Retry hands a TCP port to user space for a while when a backend refuses
	// a connection or does not answer, since user space can try the others.
	Retry bool
}

func (r Route) equal(other Route) bool {
	return r.Retry == other.Retry && slices.Equal(r.Backends, other.Backends)
}

// leadsTo reports whether a flow that was sent to backend could still be.
func (r Route) leadsTo(backend netip.AddrPort) bool {
	return slices.Contains(r.Backends, backend) || slices.Contains(r.Backends, netip.AddrPortFrom(backend.Addr(), 0))
}

// Routes are all the routes of one Exposure. The narrowest Match wins.
type Routes map[Match]Route

func (r Routes) find(m Match) Route {
	for _, candidate := range m.widening() {
		if route, ok := r[candidate]; ok {
			return route
		}
	}
	return Route{}
}

func (m Match) widening() [3]Match {
	whole := OnAddress(m.From, m.To.Addr())
	return [...]Match{m, {m.From, m.Protocol, whole.To}, whole}
}

// within keeps the backends that the kernel can reach.
func (r Routes) within(forwards func(netip.Addr) bool) Routes {
	usable := make(Routes, len(r))
	for m, route := range r {
		route.Backends = slices.DeleteFunc(slices.Clone(route.Backends), func(backend netip.AddrPort) bool {
			return backend.Addr().Is4() != m.To.Addr().Is4()
		})
		wholeProtocol := m.Protocol != 0 && m.To.Port() == 0
		if wholeProtocol || len(route.Backends) > MaxBackends || !forwards(m.To.Addr()) {
			route.Backends = nil
		}
		usable[m] = route
	}
	return usable
}
