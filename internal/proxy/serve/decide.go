package serve

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"tailscale.com/net/tsaddr"
	"tailscale.com/types/ipproto"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/access"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/l7"
	"github.com/towline-k8s/towline/internal/proxy/streams"
)

// maxDecisions bounds the devices of one user or tag that are judged.
const maxDecisions = 16

// decide puts a request that nobody has made to the packet filter, the routes and the guards.
func (d *Device) decide(e *towlinev1.Exposure, asked wire.Request) wire.Decisions {
	known := newCallers(d, e)
	known.followAddress(e)
	found := known.named(asked.From)
	answer := wire.Decisions{Revision: wire.Revision(e), More: max(0, len(found)-maxDecisions)}
	for _, caller := range found[:len(found)-answer.More] {
		id := caller.Identity
		decision := wire.Decision{Address: caller.Address, Device: id.Node, Tags: id.Tags, Funnel: caller.Outside,
			Arrives: d.arrives(e, asked, caller), Ruling: rule(e.Spec, asked, caller)}
		if len(id.Tags) == 0 {
			decision.Login = id.Login
		}
		answer.Callers = append(answer.Callers, decision)
	}
	return answer
}

// named gives the callers that a wire.Request is from.
func (c *callers) named(from string) (found []access.Caller) {
	switch addr, err := netip.ParseAddr(from); {
	case from == "":
		return []access.Caller{{}}
	case err != nil:
	case c.node.Routed(addr):
		return []access.Caller{c.caller(netip.AddrPortFrom(addr, 0))}
	case tsaddr.IsTailscaleIP(addr):
		return nil
	default:
		return []access.Caller{{Address: addr, Outside: true}}
	}
	for _, addr := range c.node.PeerAddresses() {
		caller := c.caller(netip.AddrPortFrom(addr, 0))
		if caller.Identity.IsNamed(from) || strings.HasPrefix(caller.Identity.Node+".", names.CanonicalDNS(from)+".") {
			found = append(found, caller)
		}
	}
	return found
}

func (d *Device) arrives(e *towlinev1.Exposure, asked wire.Request, caller access.Caller) bool {
	if caller.Outside {
		return e.Spec.HTTP != nil && l7.TakesFunnel(*e.Spec.HTTP, asked.Port)
	}
	own, protocol := e.Status.Addresses, ipproto.TCP
	if e.Spec.Shared == nil {
		own = d.node.Status().Addresses
	}
	if asked.Protocol == corev1.ProtocolUDP {
		protocol = ipproto.UDP
	}
	for _, text := range own {
		if addr, err := netip.ParseAddr(text); err == nil && d.node.Passes(caller.Address, netip.AddrPortFrom(addr, asked.Port), protocol) {
			return true
		}
	}
	return false
}

// rule asks whichever part of the proxy would take the request.
func rule(spec towlinev1.ExposureSpec, asked wire.Request, caller access.Caller) (ruling wire.Ruling) {
	if spec.Forward != nil {
		guard, _ := access.Compile("", spec.Forward.Guard) // The guard answers for its faults.
		ruling.Grounds, ruling.Denied = access.Explain(caller, &guard)
	}
	if spec.HTTP == nil || spec.HTTP.APIServer != "" || spec.HTTP.Issuer != nil {
		return ruling
	}
	flow := l4.Flow{Network: l4.UDP, Destination: netip.AddrPortFrom(netip.IPv4Unspecified(), asked.Port)}
	if asked.Protocol != corev1.ProtocolUDP {
		web := l7.Caller{Source: netip.AddrPortFrom(caller.Address, 0), Identity: caller.Identity}
		if flow.Network = l4.TCP; caller.Outside {
			web.Origin = l7.FromFunnel
		}
		if ruling, taken := l7.Explain(*spec.HTTP, asked, web); taken {
			return ruling
		}
	}
	return streams.Explain(spec.HTTP.Listeners(), flow, names.CanonicalDNS(asked.Host), caller)
}
