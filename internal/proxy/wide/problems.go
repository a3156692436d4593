package wide

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/proxy/node"
)

func (h *Hub) callersProblem() *towlinev1.Problem {
	if h.current.Load() {
		return nil
	}
	return &towlinev1.Problem{Reason: reason.CallersStale, Message: "the proxy refuses new connections, as it has seen no operator " +
		"at work lately and a Pod's address may have passed to another: check that the operator runs and the proxy reaches the API server"}
}

func proxyPortProblem(port int32, err error) *towlinev1.Problem {
	return &towlinev1.Problem{Reason: reason.PortUnavailable, Message: fmt.Sprintf(
		"the proxy cannot listen for SOCKS5 and HTTP on port %d of its Pod, and keeps trying: %v", port, err)}
}

// findExitNode keeps one that is offline in use: it may have lost only the control plane.
func (e *Egress) findExitNode(wanted string) (node.ExitNode, *towlinev1.Problem) {
	if wanted == "" {
		return node.ExitNode{}, nil
	}
	problem := func(format string) *towlinev1.Problem {
		return &towlinev1.Problem{Reason: reason.ExitNodeUnavailable, Message: fmt.Sprintf(format, wanted)}
	}
	switch peer, found := e.findPeer(wanted); {
	case !found:
		return node.ExitNode{}, problem("the proxy sees no device %q: check spec.exitNode, " +
			"and that the tailnet's policy grants this object's tags autogroup:internet")
	case peer.Exit == nil:
		return node.ExitNode{}, problem("%q is not offered to the proxy as an exit node: it must advertise itself as one and be approved, " +
			"and the tailnet's policy must grant this object's tags autogroup:internet")
	case peer.Exit.Offline:
		return *peer.Exit, problem("the exit node %q is offline: start it, or name another in spec.exitNode")
	case peer.Exit.ID != e.tailnet.ExitNodeInUse():
		return *peer.Exit, &towlinev1.Problem{Reason: reason.Connecting, Severity: towlinev1.Waiting,
			Message: "the proxy is turning to its exit node"}
	default:
		return *peer.Exit, nil
	}
}

// findPeer takes a hostname, a full name or an address.
func (e *Egress) findPeer(text string) (node.Peer, bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		if peers := e.tailnet.PeersAt(addr); len(peers) > 0 {
			return peers[0], true
		}
		return node.Peer{}, false
	}
	if suffix, _ := e.tailnet.DNS(); !strings.Contains(strings.TrimSuffix(text, "."), ".") {
		text = strings.TrimSuffix(text, ".") + "." + suffix
	}
	return e.tailnet.PeerNamed(text)
}

// matchProblem tells of the entries of spec.to that lead nowhere. It is a failure if all do.
func (e *Egress) matchProblem() *towlinev1.Problem {
	var idle []towlinev1.EgressTarget
	for i, target := range e.matches.to {
		if e.matches.counts[i] == 0 && !e.leadsBeyondPeers(target) {
			idle = append(idle, target)
		}
	}
	if len(idle) == 0 {
		return nil
	}
	problem := &towlinev1.Problem{Reason: reason.TargetNotFound, Severity: towlinev1.Notice, Message: fmt.Sprintf(
		"the proxy sees no peer that matches %s: check it, and that the tailnet's policy lets this object's tags reach such a peer", idle[0])}
	if idle[0].CIDR != "" {
		problem.Reason, problem.Message = reason.NoRouteToTarget, fmt.Sprintf("the tailnet has no route into %s: a subnet router must "+
			"advertise it and be approved, and the tailnet's policy must let this object's tags reach it; the internet needs spec.exitNode", idle[0])
	}
	if len(idle) > 1 {
		problem.Message += fmt.Sprintf(" (%d entries of spec.to lead nowhere)", len(idle))
	}
	if len(idle) == len(e.matches.to) {
		problem.Reason, problem.Severity = reason.NoMatch, towlinev1.Failure
	}
	return problem
}

// leadsBeyondPeers reports whether a DNS server or the exit node may have something for the target.
func (e *Egress) leadsBeyondPeers(target towlinev1.EgressTarget) bool {
	if cidr, err := netip.ParsePrefix(target.CIDR); err == nil {
		// A range that begins and ends outside the internet, and has some of it, is very wide.
		ends := []netip.Addr{cidr.Addr(), netipx.PrefixLastIP(cidr)}
		return e.exit.Load().ID != "" && (slices.ContainsFunc(ends, node.OnInternet) || cidr.Bits() < 4)
	}
	return target.Name != "" && e.resolver.AsksFor(target.Name)
}
