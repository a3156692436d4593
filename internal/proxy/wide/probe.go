package wide

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/reach"
)

// probedPeers is how many peers a probe picks at random.
const probedPeers = 3

// portProber finds a listed TCP port that no matching peer answers on, as when the policy leaves it out.
// One peer's outage is no fault of the object's, so a failed dial counts for nothing and only starts probes.
type portProber struct {
	egress  *Egress
	monitor *reach.Monitor
	// peers are the names that match.
	peers atomic.Pointer[[]string]
	// answered has, for each port, the last hop that took a connection.
	answered sync.Map
}

// dial connects, and notes how that went.
func (p *portProber) dial(ctx context.Context, network l4.Network, to hop, port uint16) (net.Conn, error) {
	dial := func() (net.Conn, error) {
		return p.egress.tailnet.Dial(ctx, string(network), netip.AddrPortFrom(to.addr, port))
	}
	if network != l4.TCP || len(p.egress.spec.Load().Ports) == 0 {
		return dial()
	}
	attempt := p.monitor.Begin(p.egress.name, reach.OnPort(string(network), port), p)
	defer attempt.DoubtIfSlow()()
	conn, err := dial()
	if err != nil {
		attempt.Doubt()
		return nil, err
	}
	p.answered.Store(port, to)
	attempt.Reached()
	return conn, nil
}

// Probe passes if any of a few targets answers, or if no peer matches: then nothing is known to be meant.
func (p *portProber) Probe(ctx context.Context, target reach.Target) (cause wire.Cause) {
	port := target.Address.Port()
	hops := p.sample(port)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	causes := make(chan wire.Cause, len(hops))
	for _, h := range hops {
		go func() {
			causes <- reach.Dialer(func(ctx context.Context, _ reach.Target) (net.Conn, error) {
				return p.egress.tailnet.Dial(ctx, target.Network, netip.AddrPortFrom(h.addr, port))
			}).Probe(ctx, target)
		}()
	}
	for range hops {
		found := <-causes
		if found == "" {
			return ""
		}
		if cause != wire.CauseRefused { // A refusal says more than silence, which any offline peer gives.
			cause = found
		}
	}
	return cause
}

// Sample gives a few of the addresses that an Exposure allows, for a trial of one of its ports.
func (h *Hub) Sample(exposure string, port uint16) (addrs []netip.Addr) {
	h.mu.Lock()
	e := h.members[exposure]
	h.mu.Unlock()
	if e == nil {
		return nil
	}
	for _, found := range e.prober.sample(port) {
		addrs = append(addrs, found.addr)
	}
	return addrs
}

func (p *portProber) sample(port uint16) (hops []hop) {
	names := *p.peers.Load()
	if len(names) == 0 {
		return nil
	}
	if last, ok := p.answered.Load(port); ok {
		hops = append(hops, last.(hop))
	}
	first := rand.IntN(len(names))
	for i := range min(probedPeers, len(names)) {
		if peer, _ := p.egress.tailnet.PeerNamed(names[(first+i)%len(names)]); len(peer.Addrs) > 0 {
			hops = append(hops, hop{addr: peer.Addrs[0]})
		}
	}
	return slices.DeleteFunc(hops, func(h hop) bool { return l4.Refused(p.egress.judge(h)) })
}
