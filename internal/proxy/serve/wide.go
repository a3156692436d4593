package serve

import (
	"net"
	"net/netip"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/node"
	"github.com/towline-k8s/towline/internal/proxy/wide"
)

// wideHandler relays from some Pods to all that a TailnetEgress matches, and takes nothing from the tailnet.
type wideHandler struct {
	*Device
	changed func()
	// served is nil before the first update, and after close.
	served *wide.Egress
}

func (h *wideHandler) update(e *towlinev1.Exposure, device *node.Status) handlerState {
	if h.served == nil {
		h.served = h.host.Wide.Add(e, h.node, h.flows, h.reach, h.changed)
	}
	state := h.served.Update(e)
	out := handlerState{advertise: true}
	// A device that is not running matches nothing, through no fault of the spec's.
	if device.Running {
		out.Serving, out.Problem, out.Peers = state.Serving, state.Problem, state.Peers
	}
	return out
}

// retire closes at once: no other proxy takes over what a deleted object allowed.
func (h *wideHandler) retire() { h.close() }

func (h *wideHandler) close() {
	if h.served != nil {
		h.served.Close()
		h.served = nil
	}
}

func (h *wideHandler) apply(*towlinev1.Exposure)              {}
func (h *wideHandler) tcp(_, _ netip.AddrPort) func(net.Conn) { return nil }
func (h *wideHandler) udp(_, _ netip.AddrPort) func(net.Conn) { return nil }
