package egress

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/utils/ptr"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/kernel"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/reach"
)

var errNoTarget = errors.New("the tailnet has no route to the target")

// socket is a port on the Pod.
type socket struct {
	network l4.Network
	port    uint16
}

func (s socket) String() string {
	return strconv.Itoa(int(s.port)) + "/" + strings.ToUpper(string(s.network))
}

// exposure is one egress target. Flows read only the fields above spec; the
// rest belongs to the Server's lock.
type exposure struct {
	tailnet Tailnet
	relay   *l4.Relay
	// targets are the target's routed addresses.
	targets atomic.Pointer[[]netip.Addr]
	// targetPorts maps each open socket to its port on the target.
	targetPorts sync.Map
	// samePorts sends any other port to the same port on the target.
	samePorts atomic.Bool

	spec    towlinev1.Egress
	private bool
	// inKernel is nil but on the kernel path.
	inKernel *kernel.Forwarder
	// ports are the sockets that the spec asks for, with their target ports.
	ports map[socket]uint16
	// open are the sockets that it holds, draining ones included.
	open map[socket]*listener
	// redirect, when set, catches every port instead.
	redirect    io.Closer
	redirectErr error
	// healthAddress and replicas serve the pre-stop hook.
	healthAddress string
	replicas      int

	targetProblem, portProblem, rulesProblem *towlinev1.Problem
	retry, rulesRetry, expiry                timer
}

func newExposure(name string, o Options, arrivals *atomic.Uint64) *exposure {
	e := &exposure{tailnet: o.Tailnet, open: map[socket]*listener{}}
	e.targets.Store(new([]netip.Addr))
	e.relay = o.Engine.Relay(name, func(ctx context.Context, flow l4.Flow) (net.Conn, error) {
		arrivals.Add(1)
		return e.dial(ctx, flow)
	})
	e.relay.SetBackends(l4.Backends{Dial: e.dialPort, Of: e.portOf})
	e.inKernel = o.Kernel.Forwarder(e.relay, func() { arrivals.Add(1) })
	return e
}

func (e *exposure) read(obj *towlinev1.Exposure) {
	e.spec = *obj.Spec.Egress
	e.private = obj.Spec.Device != nil
	e.ports = make(map[socket]uint16, len(e.spec.Ports))
	for _, p := range e.spec.Ports {
		network, port := networkOf(p), p.PodPort
		if e.private {
			port = p.Port
		}
		if port != 0 && (network == l4.TCP || network == l4.UDP) {
			e.ports[socket{network, uint16(port)}] = uint16(p.Port)
		}
	}
	// After a scale-down, the fleet's size no longer counts the Pods that are leaving.
	e.replicas = max(e.replicas, int(obj.Status.Replicas), 1)
	e.healthAddress = wire.EgressHealthAddress(obj)
}

func networkOf(p towlinev1.EgressPort) l4.Network {
	return l4.Network(strings.ToLower(cmp.Or(string(p.Protocol), string(l4.TCP))))
}

// declares reports whether the spec has the port on the target to which an open socket leads.
func (e *exposure) declares(sock socket) bool {
	port, _ := e.targetPorts.Load(sock)
	return slices.ContainsFunc(e.spec.Ports, func(p towlinev1.EgressPort) bool {
		return networkOf(p) == sock.network && port == uint16(p.Port)
	})
}

// follow finds the target's addresses, and reports whether they moved, and whether its state changed.
func (e *exposure) follow(tailnet Tailnet) (moved, changed bool) {
	addrs, problem := findTarget(tailnet, e.spec)
	if moved = !slices.Equal(addrs, *e.targets.Swap(&addrs)); moved {
		e.relay.EndUDP(func(_ l4.Flow, backend netip.AddrPort) bool { return !slices.Contains(addrs, backend.Addr()) })
	}
	changed = !ptr.Equal(problem, e.targetProblem)
	e.targetProblem = problem
	return moved, changed
}

func (e *exposure) state() State {
	problem := cmp.Or(e.targetProblem, e.rulesProblem, e.portProblem)
	return State{Serving: !problem.Blocks(), Problem: problem}
}

// portOf gives the port on the target to which a flow leads, if any.
func (e *exposure) portOf(flow l4.Flow, _ netip.AddrPort) []reach.Target {
	port := flow.Destination.Port()
	if mapped, ok := e.targetPorts.Load(socket{flow.Network, port}); ok {
		port = mapped.(uint16)
	} else if !e.samePorts.Load() {
		return nil
	}
	return []reach.Target{reach.OnPort(string(flow.Network), port)}
}

// overIPv6 marks the context of a dial for an IPv6 client.
type overIPv6 struct{}

func (e *exposure) dial(ctx context.Context, flow l4.Flow) (net.Conn, error) {
	to := e.portOf(flow, netip.AddrPort{})
	if len(to) == 0 {
		return nil, l4.ErrClosed
	}
	return e.relay.DialBackend(context.WithValue(ctx, overIPv6{}, !flow.Source.Addr().Is4()), flow.Network, to[0].Address)
}

// dialPort tries the client's address family first, since a target may listen on
// only one, and a UDP dial cannot tell.
func (e *exposure) dialPort(ctx context.Context, to reach.Target) (net.Conn, error) {
	targets := *e.targets.Load()
	if len(targets) == 0 {
		return nil, errNoTarget
	}
	ipv6, _ := ctx.Value(overIPv6{}).(bool)
	first := max(0, slices.IndexFunc(targets, func(a netip.Addr) bool { return a.Is4() != ipv6 }))
	return l4.DialAny(ctx, len(targets), func(ctx context.Context, i int) (net.Conn, error) {
		return e.tailnet.Dial(ctx, to.Network, netip.AddrPortFrom(targets[(first+i)%len(targets)], to.Address.Port()))
	})
}

func (e *exposure) close() {
	e.retry.stop()
	e.rulesRetry.stop()
	e.expiry.stop()
	e.inKernel.Close()
	if e.redirect != nil {
		_ = e.redirect.Close()
	}
	e.relay.Close()
}
