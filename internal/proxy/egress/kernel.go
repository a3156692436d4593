package egress

import (
	"fmt"
	"net/netip"
	"slices"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/proxy/kernel"
)

// offload has the kernel forward what e's sockets would. They stay open, for
// what it cannot. While it refuses the rules, this tries again by itself.
func (s *Server) offload(e *exposure) {
	if e.inKernel == nil || s.closed {
		return
	}
	e.rulesProblem = nil
	err := e.inKernel.Set(e.routes(s.options.Addresses))
	if err == nil {
		return
	}
	e.rulesProblem = &towlinev1.Problem{Reason: reason.KernelRulesRefused, Message: fmt.Sprintf(
		"the node refused the rules of the kernel path, so flows whose port or target has changed are dropped; the proxy keeps trying: %v", err)}
	s.after(&e.rulesRetry, ListenRetry, func() {
		if s.offload(e); e.rulesProblem == nil {
			s.options.Changed()
		}
	})
}

// routes lead each of the Pod's addresses to the target's of the same family.
func (e *exposure) routes(pod []netip.Addr) kernel.Routes {
	routes, targets := kernel.Routes{}, *e.targets.Load()
	for _, addr := range pod {
		i := slices.IndexFunc(targets, func(target netip.Addr) bool { return target.Is4() == addr.Is4() })
		if i < 0 {
			continue
		}
		to := func(port uint16) kernel.Route {
			return kernel.Route{Backends: []netip.AddrPort{netip.AddrPortFrom(targets[i], port)}, Retry: len(targets) > 1}
		}
		if e.samePorts.Load() {
			routes[kernel.OnAddress(kernel.Cluster, addr)] = to(0)
			continue
		}
		for sock := range e.open {
			if port, ok := e.targetPorts.Load(sock); ok {
				routes[kernel.OnPort(kernel.Cluster, sock.network, addr, sock.port)] = to(port.(uint16))
			}
		}
	}
	return routes
}
