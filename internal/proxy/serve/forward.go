package serve

import (
	"net"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/cluster"
	"github.com/towline-k8s/towline/internal/proxy/egress"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

// forwardHandler relays TCP and UDP to a Service.
type forwardHandler struct {
	callers   *callers
	forwarder *l4.Forwarder
	offload   *offload
	later     func(time.Duration)
	// fault is a part of the spec that is not served.
	fault error
}

func newForwardHandler(d *Device, e *towlinev1.Exposure, changed func()) *forwardHandler {
	h := &forwardHandler{callers: newCallers(d, e), later: func(delay time.Duration) { d.reconciler.enqueueAfter(e.Name, delay) }}
	h.forwarder = d.flows.Forwarder(e.Name, h.callers.caller, changed)
	h.offload = d.opts.Datapath.offload(h.forwarder, changed)
	return h
}

func (h *forwardHandler) apply(e *towlinev1.Exposure) {
	h.callers.followAddress(e)
	h.fault = h.forwarder.Update(e.Spec.Forward)
}

func (h *forwardHandler) update(e *towlinev1.Exposure, device *node.Status) handlerState {
	h.apply(e)
	spec := e.Spec.Forward
	if slices.ContainsFunc(spec.Ports, func(port towlinev1.ForwardPort) bool { return len(port.Endpoints) > 0 }) {
		// A flow after a quiet time must find its Pod too, and each update ends the UDP flows to endpoints that may be stale.
		h.callers.host.Cluster.Leader.Active()
		h.later(cluster.LeaderInterval)
	}
	out := handlerState{advertise: !spec.Down, tcpPorts: forwardPorts(spec, corev1.ProtocolTCP),
		udpPorts: forwardPorts(spec, corev1.ProtocolUDP)}
	out.Problem = wire.Worst(invalid(h.fault), h.forwarder.Problem(), h.offload.bind(e, device))
	out.Serving, out.Resolved = !out.Problem.Blocks(), h.forwarder.Resolved()
	return out
}

func forwardPorts(spec *towlinev1.Forward, protocol corev1.Protocol) []uint16 {
	var ports []uint16
	for _, port := range spec.Ports {
		if port.Protocol == protocol {
			ports = append(ports, uint16(port.Port))
		}
	}
	slices.Sort(ports)
	return ports
}

func (h *forwardHandler) takesTCP(port uint16) bool { return h.forwarder.Handles(l4.TCP, port) }

func (h *forwardHandler) tcp(src, dst netip.AddrPort) func(net.Conn) {
	return openTCP(h.forwarder.Relay, src, dst)
}

func (h *forwardHandler) udp(src, dst netip.AddrPort) func(net.Conn) {
	if !h.forwarder.Handles(l4.UDP, dst.Port()) {
		return nil
	}
	return func(conn net.Conn) { h.forwarder.ServeUDP(conn, src, dst) }
}

func (h *forwardHandler) servePackets(socket net.PacketConn) { h.forwarder.ServePackets(socket) }

func (h *forwardHandler) retire() {}

func (h *forwardHandler) close() {
	h.offload.inKernel.Close()
	h.forwarder.Close()
}

// openTCP dials before the handshake, so that a closed port looks closed to the client.
func openTCP(relay *l4.Relay, src, dst netip.AddrPort) func(net.Conn) {
	serve, err := relay.OpenTCP(src, dst)
	if err != nil {
		return nil
	}
	return serve
}

// egressHandler relays from the cluster into the tailnet, and takes nothing from it.
type egressHandler struct {
	server *egress.Server
	name   string
	// notice says why it is not on the kernel path, if it should be.
	notice *towlinev1.Problem
}

func (h *egressHandler) update(e *towlinev1.Exposure, device *node.Status) handlerState {
	state := h.server.Set(e)
	out := handlerState{advertise: true}
	// A device that is not running finds no target, through no fault of the target's.
	if device.Running {
		out.Serving, out.Problem = state.Serving, wire.Worst(state.Problem, h.notice)
	}
	return out
}

func (h *egressHandler) apply(e *towlinev1.Exposure) { h.server.Amend(e) }

func (h *egressHandler) tcp(_, _ netip.AddrPort) func(net.Conn) { return nil }
func (h *egressHandler) udp(_, _ netip.AddrPort) func(net.Conn) { return nil }
func (h *egressHandler) retire()                                { h.server.Remove(h.name) }
func (h *egressHandler) close()                                 { h.server.Remove(h.name) }
