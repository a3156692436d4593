package proxy

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"tailscale.com/tailcfg"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

const (
	// A grant that takes longer than grantPatience is reported as a failure.
	// Scaling stops at leastGrantPatience, which a busy control plane may need.
	grantPatience      = 30 * time.Second
	leastGrantPatience = 5 * time.Second
	listenRetry        = 250 * time.Millisecond
)

// servicePlace hosts a shared address as a Tailscale Service.
type servicePlace struct {
	*replica
	name  tailcfg.ServiceName
	job   job
	later func(time.Duration)

	hosted node.Service
	addrs  []netip.Addr
	// sockets take UDP, and belong to one session of the device.
	sockets map[netip.AddrPort]net.PacketConn
	session uint64
	// waiting is since when the control plane has owed an answer, or zero.
	waiting time.Time
}

func serviceName(e *towlinev1.Exposure) tailcfg.ServiceName {
	if e.Spec.Shared == nil {
		return ""
	}
	return tailcfg.ServiceName("svc:" + e.Spec.Shared.Hostname)
}

func newServicePlace(p *replica, e *towlinev1.Exposure, j job, later func(time.Duration)) *servicePlace {
	return &servicePlace{replica: p, name: serviceName(e), job: j, later: later, sockets: map[netip.AddrPort]net.PacketConn{}}
}

func (p *servicePlace) update(e *towlinev1.Exposure, device *node.Status, need outcome) (bool, *towlinev1.Problem) {
	if err := p.name.Validate(); err != nil {
		return false, invalid(err)
	}
	actual := device.Services[p.name]
	p.route(sharedAddresses(e, actual))
	p.hosted = node.Service{TCPPorts: need.tcpPorts, Advertised: need.attract}
	p.node.Host(p.name, p.hosted)

	if err := p.listen(device.Session, actual.Granted, need.udpPorts); err != nil {
		p.later(listenRetry)
		return false, &towlinev1.Problem{Reason: "PortUnavailable", Severity: towlinev1.Waiting, Message: err.Error()}
	}
	if !device.Running || !need.attract || !actual.Advertised || !slices.Equal(actual.TCPPorts, need.tcpPorts) {
		p.waiting = time.Time{}
		return false, nil
	}
	if len(actual.Granted) == 0 || !actual.Confirmed {
		return false, p.awaitGrant()
	}
	p.waiting = time.Time{}
	return true, nil
}

// sharedAddresses has those in the status too, which names them ahead of the grant, so no early flow is reset.
func sharedAddresses(e *towlinev1.Exposure, hosted node.ServiceStatus) []netip.Addr {
	addrs := slices.Clone(hosted.Granted)
	for _, text := range e.Status.Addresses {
		if addr, err := netip.ParseAddr(text); err == nil && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// awaitGrant says nothing until the wait is longer than usual.
func (p *servicePlace) awaitGrant() *towlinev1.Problem {
	if p.waiting.IsZero() {
		p.waiting = time.Now()
	}
	if remaining := max(p.opts.Scale.Of(grantPatience), leastGrantPatience) - time.Since(p.waiting); remaining > 0 {
		p.later(remaining)
		return nil
	}
	return &towlinev1.Problem{
		Reason: "ServiceHostNotApproved",
		Message: fmt.Sprintf("waiting for the control plane to let the ProxyGroup's devices host %s: approve them as its hosts in the admin console, "+
			"or list the ProxyGroup's tags for the Service or its tags under autoApprovers.services in the tailnet policy", p.name),
	}
}

func (p *servicePlace) route(addrs []netip.Addr) {
	for _, addr := range addrs {
		if !slices.Contains(p.addrs, addr) {
			p.table.shared.Store(addr, p.job)
		}
	}
	for _, addr := range p.addrs {
		if !slices.Contains(addrs, addr) {
			p.table.shared.CompareAndDelete(addr, p.job)
		}
	}
	p.addrs = addrs
}

// listen keeps one socket for each UDP port of each address: the stack passes
// on no other UDP for a Service.
func (p *servicePlace) listen(session uint64, addrs []netip.Addr, ports []uint16) error {
	for at, socket := range p.sockets {
		if session != p.session || !slices.Contains(addrs, at.Addr()) || !slices.Contains(ports, at.Port()) {
			_ = socket.Close()
			delete(p.sockets, at)
		}
	}
	p.session = session
	receiver, ok := p.job.(packetJob)
	if !ok {
		return nil
	}
	for _, addr := range addrs {
		for _, port := range ports {
			at := netip.AddrPortFrom(addr, port)
			if p.sockets[at] != nil {
				continue
			}
			socket, err := p.node.ListenPacket(at)
			if err != nil {
				return err
			}
			p.sockets[at] = socket
			go receiver.servePackets(socket)
		}
	}
	return nil
}

func (p *servicePlace) affected(old, now *node.Status) bool {
	return !old.Services[p.name].Equal(now.Services[p.name])
}

func (p *servicePlace) withdraw(device *node.Status) bool {
	if p.hosted.Advertised {
		p.hosted.Advertised = false
		p.node.Host(p.name, p.hosted)
	}
	return !device.Running || !device.Services[p.name].Advertised
}

func (p *servicePlace) release() {
	p.node.Unhost(p.name)
	p.route(nil)
	for _, socket := range p.sockets {
		_ = socket.Close()
	}
}
