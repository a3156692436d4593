package wide

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"

	"tailscale.com/net/tsaddr"
	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/internal/proxy/forwardproxy"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/node"
	"github.com/towline-k8s/towline/internal/proxy/resolver"
)

// maxTried is how many of a name's addresses a flow tries.
const maxTried = 4

var (
	errCallersStale = errors.New("no operator is at work, so the proxy cannot tell which Pod calls")
	errPort         = fmt.Errorf("%w: spec.ports does not list the port", l4.ErrTargetRefused)
	errUnmatched    = fmt.Errorf("%w: nothing in spec.to matches it", l4.ErrTargetRefused)
	errLocal        = fmt.Errorf("%w: its address means something only to the proxy or its platform", l4.ErrTargetRefused)
	errExitChanged  = fmt.Errorf("%w: its exit node is no longer in use", l4.ErrTargetRefused)
)

// hop is one address of a target, and how a flow has come by it.
type hop struct {
	addr netip.Addr
	// name is empty if the client gave the address. public is as in resolver.Answer.
	name   string
	public bool
	// exit is the exit node that carries it, if any.
	exit tailcfg.StableNodeID
}

// passage is one flow's way to its target.
type passage struct {
	*Egress
	target forwardproxy.Target
	// taken is the hop that is being dialled or in use.
	taken atomic.Pointer[hop]
}

// admit gives the AdmitFunc of one flow.
func (e *Egress) admit(target forwardproxy.Target) l4.AdmitFunc {
	return (&passage{Egress: e, target: target}).admit
}

// admit is asked before the dial, and again after each change of the spec or the tailnet.
func (p *passage) admit(flow l4.Flow) (l4.DialFunc, error) {
	switch {
	case !p.serves(flow.Source.Addr()):
		return nil, l4.ErrCallerRefused
	case !p.spec.Load().allowsPort(flow.Network, p.target.Port):
		return nil, errPort
	}
	// A route that is missing for a moment, as in a failover, ends no flow.
	if taken := p.taken.Load(); taken != nil {
		if err := p.judge(*taken); l4.Refused(err) {
			return nil, err
		}
	}
	return p.dial, nil
}

func (e *Egress) serves(source netip.Addr) bool {
	_, claims := e.hub.callers.at(source)
	return slices.ContainsFunc(claims, func(c claim) bool { return c.by == e })
}

func (p *passage) dial(ctx context.Context, flow l4.Flow) (net.Conn, error) {
	p.hub.drain.Arrivals.Add(1)
	if !p.hub.current.Load() {
		return nil, errCallersStale
	}
	hops, err := p.hops(ctx, flow)
	if err != nil {
		return nil, err
	}
	return l4.DialAny(ctx, len(hops), func(ctx context.Context, i int) (net.Conn, error) {
		// It is stored first, so that an edit either finds it or is seen here.
		p.taken.Store(&hops[i])
		if err := p.judge(hops[i]); err != nil {
			return nil, err
		}
		return p.prober.dial(ctx, flow.Network, hops[i], p.target.Port)
	})
}

// hops gives the target's addresses that may be dialled, or why none may. The client's
// family comes first, since a target may listen on only one, and a UDP dial cannot tell.
func (p *passage) hops(ctx context.Context, flow l4.Flow) ([]hop, error) {
	answer, err := p.resolve(ctx)
	if err != nil {
		return nil, err
	}
	var (
		same, other        []hop
		refusal, unreached error
	)
	for _, addr := range answer.Addrs {
		h := hop{addr: addr.Unmap(), name: answer.Name, public: answer.Public}
		h.exit, _ = p.tailnet.RouteTo(h.addr)
		switch err := p.judge(h); {
		case l4.Refused(err):
			refusal = cmp.Or(refusal, err)
		case err != nil:
			unreached = cmp.Or(unreached, err)
		case h.addr.Is4() == flow.Source.Addr().Is4():
			same = append(same, h)
		default:
			other = append(other, h)
		}
	}
	if hops := append(same, other...); len(hops) > 0 {
		return hops[:min(len(hops), maxTried)], nil
	}
	return nil, cmp.Or(unreached, refusal)
}

func (p *passage) resolve(ctx context.Context) (resolver.Answer, error) {
	if addr, err := netip.ParseAddr(p.target.Host); err == nil {
		return resolver.Answer{Addrs: []netip.Addr{addr}}, nil
	}
	return p.resolver.Lookup(ctx, p.target.Host)
}

// judge says why a hop may not be dialled now, or is nil. It is the one check of where a flow goes.
func (e *Egress) judge(h hop) error {
	if h.addr.Zone() != "" || !e.hub.beyondPod(h.addr) || isServiceIP(h.addr) || isServiceIP(l4.Translated(h.addr)) {
		return errLocal
	}
	exit, routed := e.tailnet.RouteTo(h.addr)
	inUse := e.exit.Load().ID
	switch {
	case !e.allows(h, exit != "" && routed):
		return errUnmatched
	case h.exit != "" && h.exit != inUse:
		return errExitChanged
	case !routed, exit != "" && (exit != inUse || !node.OnInternet(l4.Translated(h.addr))):
		return fmt.Errorf("%s: %w", h.addr, node.ErrNoRoute)
	}
	return nil
}

// allows lets a name from a DNS server open no device's address, and a public name only the internet.
// Otherwise whoever controls such a name could point it at all that the device may reach.
func (e *Egress) allows(h hop, throughExit bool) bool {
	spec := e.spec.Load()
	if spec.contains(h.addr) || slices.ContainsFunc(e.tailnet.PeersAt(h.addr), spec.matchesPeer) {
		return true
	}
	device := tsaddr.IsTailscaleIP(h.addr) && !tsaddr.TailscaleViaRange().Contains(h.addr)
	return h.name != "" && spec.matchesName(h.name) && !device && (throughExit || !h.public)
}

// isServiceIP finds the addresses at which each device answers itself.
func isServiceIP(addr netip.Addr) bool {
	return addr == tsaddr.TailscaleServiceIP() || addr == tsaddr.TailscaleServiceIPv6()
}
