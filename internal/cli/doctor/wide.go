package doctor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// traceWideEgress goes from the selected Pods to the peers that a TailnetEgress matches.
func (p *path) traceWideEgress(ctx context.Context) []Hop {
	wide, row := p.spec.WideEgress, p.row
	peers := int(row.Exposure.Status.Peers)
	targets := notTried(errors.New("it needs a port in spec.ports, and a peer that a tag or name matches")).at(LinkTarget)
	service := OK.saying("%s.%s.svc:%d leads to the proxies", names.ProxyService(row.Name), row.Namespace, names.ProxyServicePort)
	if peers > 0 {
		targets = concurrently(wide.Ports, func(port towlinev1.TargetPort) []Hop {
			return p.tryTarget(ctx, towlinev1.EgressPort{Protocol: port.Protocol, Port: port.Port}).at(LinkTarget)
		})
		service.Text += ", and " + row.Name + " lists " + terminal.Count(peers, "peer")
	}
	if problem := row.Problem; problem != nil && slices.Contains(serviceReasons, problem.Reason) {
		service = findingOf(problem)
	}
	return callersHop(wide.Callers).at(LinkCaller, service.at(LinkService, p.proxyHop().at(LinkProxy, targets...)...)...)
}

// serviceReasons are those for which a TailnetEgress lacks a Service.
var serviceReasons = []reason.Reason{reason.NameInUse, reason.ServiceRefused, reason.TooManyPeers}

func callersHop(callers []towlinev1.Caller) Finding {
	if len(callers) == 0 {
		return Warning.saying("no Pod may use it").fixedBy("start one that spec.podSelector matches, and that is not on the host's network")
	}
	var pods []string
	for _, caller := range callers {
		pods = append(pods, caller.Pod)
	}
	return OK.saying("Pod %s", someOf(pods))
}

// wideEgress grants a TailnetEgress its targets. A policy has no names, so the matching devices' addresses stand for those.
func (w policyWriter) wideEgress(ctx context.Context, tags []string) {
	wide := w.spec.WideEgress
	var dst []string
	for _, target := range wide.To {
		switch {
		case target.Name != "":
			matched := w.addressesOf(ctx, target)
			if dst = append(dst, matched...); len(matched) == 0 {
				w.note("no device is known as %s: add its tag, address, subnet or svc: name, unless it is on the internet", target.Name)
			}
		case !strings.HasSuffix(target.CIDR, "/0"): // That is the exit node's, and would grant the whole tailnet.
			dst = append(dst, target.String())
		}
	}
	if wide.ExitNode != "" {
		dst = append(dst, "autogroup:internet")
	}
	var ports []port
	for _, each := range wide.Ports {
		ports = append(ports, port{each.Protocol, each.Port})
	}
	if len(dst) > 0 {
		w.allow(tags, distinct(dst), ports)
	}
}

func (w policyWriter) addressesOf(ctx context.Context, target towlinev1.EgressTarget) (addresses []string) {
	devices := w.plane(ctx, w.spec.Tailnet).devices
	for _, id := range slices.Sorted(maps.Keys(devices)) {
		device := devices[id]
		if len(device.Addresses) > 0 && target.MatchesName(device.Name+"."+cmp.Or(device.Domain, tailnet.DomainOf(w.row.Hostname))) {
			addresses = append(addresses, device.Addresses[0].String())
		}
	}
	return addresses
}
