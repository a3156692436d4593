package wide

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/egress"
	"github.com/towline-k8s/towline/internal/proxy/forwardproxy"
	"github.com/towline-k8s/towline/internal/proxy/l4"
)

// peerPorts are the Pod's listeners, one for each port of each peer.
type peerPorts struct {
	hub *Hub

	mu sync.Mutex
	// services is nil once closed.
	services map[string][]wire.PeerPort
	open     map[wire.PeerPort]io.Closer
	failed   map[wire.PeerPort]error
}

func newPeerPorts(hub *Hub) *peerPorts {
	return &peerPorts{hub: hub, services: map[string][]wire.PeerPort{}, open: map[wire.PeerPort]io.Closer{}, failed: map[wire.PeerPort]error{}}
}

// set reports whether the ports that cannot be opened are now others.
func (p *peerPorts) set(service string, ports []wire.PeerPort) (troubled bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.services == nil {
		return false
	}
	old := p.services[service]
	for _, port := range old {
		if !slices.Contains(ports, port) {
			troubled = p.shut(port) || troubled
		}
	}
	for _, port := range ports {
		if !slices.Contains(old, port) {
			troubled = !p.listen(port) || troubled
		}
	}
	if p.services[service] = ports; len(ports) == 0 {
		delete(p.services, service)
	}
	return troubled
}

func (p *peerPorts) listen(port wire.PeerPort) (opened bool) {
	network := l4.Network(strings.ToLower(string(port.Protocol)))
	target := forwardproxy.Target{Host: port.Peer, Port: uint16(port.Port)}
	listener, err := egress.Listen(p.hub.options.Addresses, network, uint16(port.PodPort), peerPort{p.hub, target, target.String()})
	if err != nil {
		p.failed[port] = err
		return false
	}
	delete(p.failed, port)
	p.open[port] = listener
	return true
}

func (p *peerPorts) shut(port wire.PeerPort) (hadFailed bool) {
	if listener := p.open[port]; listener != nil {
		_ = listener.Close()
	}
	hadFailed = p.failed[port] != nil
	delete(p.open, port)
	delete(p.failed, port)
	return hadFailed
}

// retry reports whether a port has opened at last.
func (p *peerPorts) retry() (opened bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for port := range p.failed {
		opened = p.listen(port) || opened
	}
	return opened
}

func (p *peerPorts) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for port := range p.open {
		p.shut(port)
	}
	p.services = nil
}

// problem tells of a port that cannot be opened, among those that an Egress uses.
func (p *peerPorts) problem(uses func(wire.PeerPort) bool) *towlinev1.Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	byPodPort := func(a, b wire.PeerPort) int {
		return cmp.Or(cmp.Compare(a.PodPort, b.PodPort), cmp.Compare(a.Protocol, b.Protocol))
	}
	for _, port := range slices.SortedFunc(maps.Keys(p.failed), byPodPort) {
		if uses(port) {
			return &towlinev1.Problem{Reason: reason.PortUnavailable, Message: fmt.Sprintf(
				"the proxy cannot listen for port %d of %s, and keeps trying: %v", port.Port, port.Peer, p.failed[port])}
		}
	}
	return nil
}

// peerPort takes what arrives for one port of one peer.
type peerPort struct {
	hub    *Hub
	target forwardproxy.Target
	text   string
}

func (p peerPort) ServeTCP(client net.Conn, source, destination netip.AddrPort) {
	flow := l4.Flow{Network: l4.TCP, Source: source, Destination: destination, Target: p.text}
	var carrier *Egress
	p.hub.callers.await(source.Addr(), p.hub.patience, func() bool {
		carrier = p.carrier(flow)
		return carrier != nil
	})
	if carrier == nil {
		p.refuse(flow)
		l4.Reset(client)
		return
	}
	carrier.relay.ServeTCPWith(client, flow, carrier.admit(p.target))
}

func (p peerPort) ServePackets(conn net.PacketConn) {
	local := l4.AddrPort(conn.LocalAddr())
	l4.ServeDatagrams(conn, l4.Datagrams{
		Sort: func(source netip.AddrPort, datagram []byte) (l4.Flow, []byte, bool) {
			return l4.Flow{Network: l4.UDP, Source: source, Destination: local, Target: p.text}, datagram, true
		},
		Start: func(flow l4.Flow) (*l4.Relay, l4.AdmitFunc, []byte) {
			carrier := p.carrier(flow)
			if carrier == nil {
				p.refuse(flow)
				return nil, nil, nil
			}
			return carrier.relay, carrier.admit(p.target), nil
		},
	})
}

// carrier gives the oldest Egress that lists the flow's source and port and matches the peer, or nil.
func (p peerPort) carrier(flow l4.Flow) *Egress {
	_, claims := p.hub.callers.at(flow.Source.Addr())
	for _, claim := range claims {
		spec := claim.by.spec.Load()
		if len(spec.Ports) == 0 || !spec.allowsPort(flow.Network, p.target.Port) {
			continue
		}
		if peer, found := claim.by.tailnet.PeerNamed(p.target.Host); found && spec.matchesPeer(peer) {
			return claim.by
		}
	}
	return nil
}

func (p peerPort) refuse(flow l4.Flow) {
	p.hub.unclaimed.Add(1)
	p.hub.logUnclaimed.Do(func() {
		p.hub.options.Log.Info("Refused a flow that no TailnetEgress allows", "client", flow.Source.String(),
			"pod", p.hub.PodAt(flow.Source.Addr()), "protocol", flow.Network, "target", flow.Target, "refusedSoFar", p.hub.Unclaimed())
	})
}
