package proxy

import (
	"net"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/egress"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/node"
	"github.com/towline-k8s/towline/internal/wire"
)

// forwardJob relays TCP and UDP to a Service.
type forwardJob struct {
	forwarder *l4.Forwarder
	offload   *offload
	// spec is the last good one.
	spec *towlinev1.Forward
}

func newForwardJob(p *replica, name string, changed func()) *forwardJob {
	forwarder := p.flows.Forwarder(name, changed)
	return &forwardJob{forwarder: forwarder, offload: p.opts.datapath.offload(forwarder, changed)}
}

func (j *forwardJob) update(e *towlinev1.Exposure, device *node.Status) outcome {
	var out outcome
	if err := j.forwarder.Update(e.Spec.Forward); err != nil {
		out.Problem = invalid(err)
	} else {
		j.spec, out.Problem = e.Spec.Forward, j.forwarder.Problem()
	}
	out.Problem = wire.Worst(out.Problem, j.offload.place(e, device))
	if j.spec == nil {
		return out
	}
	out.Serving, out.attract = !out.Problem.Blocks(), !j.spec.Down
	out.tcpPorts, out.udpPorts = forwardPorts(j.spec, corev1.ProtocolTCP), forwardPorts(j.spec, corev1.ProtocolUDP)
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

func (j *forwardJob) tcp(src, dst netip.AddrPort) func(net.Conn) {
	return openTCP(j.forwarder.Relay, src, dst)
}

func (j *forwardJob) udp(src, dst netip.AddrPort) func(net.Conn) {
	if !j.forwarder.Handles(l4.UDP, dst.Port()) {
		return nil
	}
	return func(conn net.Conn) { j.forwarder.ServeUDP(conn, src, dst) }
}

func (j *forwardJob) servePackets(socket net.PacketConn) { j.forwarder.ServePackets(socket) }

func (j *forwardJob) retire() {}

func (j *forwardJob) close() {
	j.offload.lane.Close()
	j.forwarder.Close()
}

// openTCP dials before the handshake, so that a closed port looks closed to the client.
func openTCP(relay *l4.Relay, src, dst netip.AddrPort) func(net.Conn) {
	serve, err := relay.OpenTCP(src, dst)
	if err != nil {
		return nil
	}
	return serve
}

// egressJob relays from the cluster into the tailnet, and takes nothing from it.
type egressJob struct {
	server *egress.Server
	name   string
	// notice says why it is not on the kernel path, if it should be.
	notice *towlinev1.Problem
}

func (j *egressJob) update(e *towlinev1.Exposure, device *node.Status) outcome {
	state := j.server.Set(e)
	out := outcome{attract: true}
	// A device that is not running finds no target, through no fault of the target's.
	if device.Running {
		out.Serving, out.Problem = state.Serving, wire.Worst(state.Problem, j.notice)
	}
	return out
}

func (j *egressJob) tcp(_, _ netip.AddrPort) func(net.Conn) { return nil }
func (j *egressJob) udp(_, _ netip.AddrPort) func(net.Conn) { return nil }
func (j *egressJob) retire()                                { j.server.Remove(j.name) }
func (j *egressJob) close()                                 { j.server.Remove(j.name) }
