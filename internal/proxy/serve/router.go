package serve

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"

	"tailscale.com/net/ipset"
	"tailscale.com/net/tsaddr"
	"tailscale.com/types/views"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/kernel"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

// routerHandler makes the device a subnet router, exit node or app connector.
type routerHandler struct {
	*Device
	relay *l4.Relay
	reach atomic.Pointer[routable]
	// routing is what the spec asks for, and fault a part of it that is left out.
	routing node.Routing
	fault   error
	// learned are the routes that an app connector has added.
	learned []netip.Prefix
	// inKernel is nil but on the kernel path, and notice says if it should not be.
	inKernel *kernel.Forwarder
	notice   *towlinev1.Problem
}

// routable is the destinations that a router forwards to.
type routable struct {
	subnets  func(netip.Addr) bool
	internet bool
}

func newRoutable(routes []netip.Prefix) *routable {
	subnets := slices.DeleteFunc(slices.Clone(routes), tsaddr.IsExitRoute)
	return &routable{subnets: ipset.NewContainsIPFunc(views.SliceOf(subnets)), internet: len(subnets) < len(routes)}
}

// target gives the real address behind a routed one, and whether it is in reach.
func (r *routable) target(dst netip.Addr) (netip.Addr, bool) {
	if r.subnets(dst) {
		return tsaddr.UnmapVia(dst), true
	}
	// Through NAT64, an address that looks public can stand for a private one.
	return dst, r.internet && !dst.Is4In6() && node.OnInternet(dst) && node.OnInternet(l4.Translated(dst))
}

func newRouterHandler(d *Device, name string) *routerHandler {
	h := &routerHandler{Device: d}
	h.reach.Store(newRoutable(nil))
	h.relay = d.flows.Relay(name, func(ctx context.Context, flow l4.Flow) (net.Conn, error) {
		target, ok := h.target(flow.Destination.Addr())
		if !ok {
			return nil, l4.ErrForbidden
		}
		return d.network.Dial(ctx, flow.Network, netip.AddrPortFrom(target, flow.Destination.Port()))
	})
	var err error
	// The kernel cannot turn a 4via6 address into the IPv4 one behind it.
	h.inKernel, err = d.opts.Datapath.path.Router(h.relay, func(dst netip.Addr) bool {
		target, ok := h.target(dst)
		return ok && target == dst
	})
	h.notice = cmp.Or(inUserSpace(err), d.opts.Datapath.inboundProblem())
	return h
}

func (h *routerHandler) apply(e *towlinev1.Exposure) {
	h.routing, h.fault = parseRouting(e.Spec.Router)
	if !h.routing.AppConnector {
		h.learned = nil
	}
	h.reach.Store(newRoutable(slices.Concat(h.routing.Routes, h.learned)))
}

func (h *routerHandler) update(e *towlinev1.Exposure, device *node.Status) handlerState {
	// A draining device lists no routes, but still gets their traffic.
	if device.Routing.AppConnector {
		h.learned = slices.DeleteFunc(slices.Clone(device.Routes), func(route netip.Prefix) bool {
			return slices.Contains(device.Routing.Routes, route)
		})
	}
	h.apply(e)
	h.node.SetRouting(h.routing)
	out := handlerState{advertise: true}
	out.Serving, out.Problem = h.fault == nil && device.Routing.Equal(h.routing), cmp.Or(invalid(h.fault), h.notice)
	return out
}

// parseRouting leaves out the routes that it cannot read, and gives the first such error.
func parseRouting(spec *towlinev1.Router) (node.Routing, error) {
	routes, fault := spec.Prefixes()
	tsaddr.SortPrefixes(routes)
	return node.Routing{Routes: slices.Compact(routes), AppConnector: spec.AppConnector}, fault
}

// target also keeps callers away from the Pod itself, whatever is advertised.
func (h *routerHandler) target(dst netip.Addr) (netip.Addr, bool) {
	target, ok := h.reach.Load().target(dst)
	return target, ok && h.network.Permit(target)
}

func (h *routerHandler) tcp(src, dst netip.AddrPort) func(net.Conn) {
	return openTCP(h.relay, src, dst)
}

func (h *routerHandler) udp(src, dst netip.AddrPort) func(net.Conn) {
	return func(conn net.Conn) { h.relay.ServeUDP(conn, src, dst) }
}

func (h *routerHandler) ping(dst netip.Addr) bool {
	target, ok := h.target(dst)
	if !ok {
		return false
	}
	err := h.network.Ping(target)
	if err != nil {
		slog.Debug("no answer to a relayed ping", "error", err)
	}
	return err == nil
}

func (h *routerHandler) retire() { h.node.SetRouting(node.Routing{}) }

func (h *routerHandler) close() {
	h.retire()
	h.inKernel.Close()
	h.relay.Close()
}
