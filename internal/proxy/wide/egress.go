package wide

import (
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/dnstype"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/egress"
	"github.com/towline-k8s/towline/internal/proxy/forwardproxy"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/node"
	"github.com/towline-k8s/towline/internal/proxy/reach"
	"github.com/towline-k8s/towline/internal/proxy/resolver"
)

// Tailnet is what an Egress needs from its device. The methods are those of node.Node.
type Tailnet interface {
	resolver.Tailnet
	PeerNamed(name string) (node.Peer, bool)
	PeersAt(netip.Addr) []node.Peer
	ChangedPeers() (changed []string, all bool)
	ForgetChanges()
	RouteTo(netip.Addr) (exit tailcfg.StableNodeID, routed bool)
	UseExitNode(tailcfg.StableNodeID)
	ExitNodeInUse() tailcfg.StableNodeID
}

// Egress serves one Exposure. Update and Close are for one goroutine.
type Egress struct {
	hub      *Hub
	name     string
	created  time.Time
	tailnet  Tailnet
	resolver *resolver.Resolver
	relay    *l4.Relay
	proxy    *forwardproxy.Proxy
	prober   portProber
	changed  func()
	// ctx ends with Close.
	ctx    context.Context
	cancel context.CancelFunc

	spec atomic.Pointer[spec]
	// exit is the zero ExitNode while none is in use.
	exit atomic.Pointer[node.ExitNode]

	matches matches
	// listener is nil while the proxy's port, proxyPort, is not open.
	listener  io.Closer
	proxyPort int32
}

// State is how an Egress fares on this Pod.
type State struct {
	// Serving is true while flows from its callers are judged and carried.
	Serving bool
	Problem *towlinev1.Problem
	// Peers is as in wire.Entry.
	Peers []string
}

// Add returns an Egress that refuses every flow until its first Update. changed asks for another, and must not block.
func (h *Hub) Add(obj *towlinev1.Exposure, tailnet Tailnet, engine *l4.Engine, monitor *reach.Monitor, changed func()) *Egress {
	e := &Egress{hub: h, name: obj.Name, created: obj.CreationTimestamp.Time, tailnet: tailnet, changed: changed}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.prober.egress, e.prober.monitor = e, monitor
	e.prober.peers.Store(new([]string))
	e.spec.Store(&spec{})
	e.exit.Store(&node.ExitNode{})
	e.resolver = resolver.New(tailnet, func() []*dnstype.Resolver { return e.exit.Load().Resolvers })
	// Each flow that may pass brings its own AdmitFunc.
	e.relay = engine.GuardedRelay(obj.Name, func(l4.Flow) (l4.DialFunc, error) { return nil, l4.ErrCallerRefused })
	e.proxy = forwardproxy.New(e.relay, e.admit)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.members[e.name] = e
	return e
}

// Update applies the Exposure to the tailnet as that is now, and ends the flows
// that are no longer allowed. Call it when either has changed.
func (e *Egress) Update(obj *towlinev1.Exposure) State {
	now := readSpec(obj)
	exit, exitProblem := e.findExitNode(now.ExitNode)
	e.exit.Store(&exit)
	e.tailnet.UseExitNode(exit.ID)
	e.hub.callers.replace(e, e.spec.Swap(now).pods, now.pods)
	e.relay.SetGuarded(true)
	e.matches.follow(e.tailnet, now.To)

	var state State
	if len(now.Ports) > 0 {
		state.Peers = slices.Clone(e.matches.named[:min(len(e.matches.named), wire.MaxReportedPeers)])
	}
	e.prober.peers.Store(new(state.Peers))
	outage := wire.Worst(e.listen(now.ProxyPort), e.hub.callersProblem())
	state.Serving = outage == nil
	state.Problem = wire.Worst(outage, e.hub.ports.problem(e.uses), exitProblem, e.matchProblem())
	return state
}

func (e *Egress) uses(port wire.PeerPort) bool {
	spec := e.spec.Load()
	_, matched := slices.BinarySearch(e.matches.named, port.Peer)
	return matched && len(spec.Ports) > 0 && spec.AllowsPort(port.Protocol, port.Port)
}

// listen moves the proxy's port. While that cannot be opened, it asks for another Update.
func (e *Egress) listen(port int32) *towlinev1.Problem {
	if port != e.proxyPort {
		e.stopListening()
	}
	if e.proxyPort = port; e.listener != nil || port == 0 {
		return nil
	}
	listener, err := egress.Listen(e.hub.options.Addresses, l4.TCP, uint16(port), proxyPort{e})
	if err != nil {
		time.AfterFunc(e.hub.options.Scale.Of(egress.ListenRetry), e.changed)
		return proxyPortProblem(port, err)
	}
	e.listener = listener
	return nil
}

func (e *Egress) stopListening() {
	if e.listener != nil {
		_ = e.listener.Close()
		e.listener = nil
	}
}

// Close ends every flow.
func (e *Egress) Close() {
	e.stopListening()
	e.hub.callers.replace(e, e.spec.Swap(&spec{}).pods, nil)
	e.relay.Close()
	e.cancel()
	e.tailnet.UseExitNode("")
	e.hub.mu.Lock()
	defer e.hub.mu.Unlock()
	delete(e.hub.members, e.name)
}

// proxyPort takes what arrives at an Egress's forward proxy.
type proxyPort struct{ *Egress }

// ServeTCP reads nothing from a source that is no caller.
func (p proxyPort) ServeTCP(client net.Conn, source, destination netip.AddrPort) {
	known := func() bool { return p.serves(source.Addr()) }
	if p.hub.callers.await(source.Addr(), p.hub.patience, known); known() {
		p.proxy.Serve(p.ctx, client)
	} else {
		p.relay.ServeTCP(client, source, destination) // It counts, logs and resets.
	}
}

// ServePackets is not called: the port is TCP's.
func (proxyPort) ServePackets(net.PacketConn) {}
