package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

// trace adds the way of the object's traffic to a section that has its checks, unless those found no proxy to take it.
func (p *path) trace(ctx context.Context, q Question, s *Section) {
	stop := gravest(s.Findings...)
	switch {
	case slices.Contains([]status.State{"", status.Ignored, status.Deleting}, p.row.State), isRoute(p.row.Kind),
		p.row.Kind == status.KindOIDCClient:
	case stop.stops() && (p.row.Exposure == nil || len(p.joined()) == 0 || !slices.Contains(lateLinks, stop.Link)):

	// Each sort of traffic has a case here that gives its hops. What its proxies can dial comes from wire.BackendPorts.
	case p.row.Role == status.RoleIngress, p.row.Role == status.RoleAPIServer, p.row.Role == status.RoleSingleSignOn:
		s.Path, s.Answer = p.traceInbound(ctx, q)
		return
	case p.row.Role == status.RoleEgress && p.row.Kind == towlinev1.SourceService:
		s.Path = p.traceEgress(ctx)
	case p.spec.WideEgress != nil:
		s.Path = p.traceWideEgress(ctx)
	default:
		s.Path = notTried(errors.New("each caller chooses its own destination")).at(LinkTarget)
	}
	if q.From != "" {
		s.Answer = &Answer{Allowed: Unknown,
			Text: "Only an Ingress, a Gateway or an exposed Service that a proxy serves can be asked about a caller."}
	}
}

// lateLinks are those that can fail while a proxy takes traffic.
var lateLinks = []Link{LinkObject, LinkApproval, LinkEndpoints, LinkServing}

// traceInbound goes from a caller on the tailnet to the Pods.
func (p *path) traceInbound(ctx context.Context, q Question) ([]Hop, *Answer) {
	branches := p.branches()
	a := p.admit(ctx, p.sample(q, branches))
	var behind []Hop
	if q.URL == nil && q.From == "" {
		behind = p.traceBranches(ctx, branches)
	} else {
		behind = p.traceRequest(ctx, a, branches)
	}
	behind = a.policy().at(LinkPolicy, p.proxyHop().at(LinkProxy, behind...)...)
	caller, name := a.callers(), p.nameHop()
	if q.From == "" {
		caller, name = p.call(ctx, a, name)
		if gravest(flatten(behind)...).stops() {
			caller = caller.softened() // The cause is further on.
		}
	}
	hops := caller.at(LinkCaller, name.at(LinkName, behind...)...)
	return hops, a.answer(hops)
}

func (p *path) nameHop() Finding {
	switch row := p.row; {
	case row.Hostname == "":
		return Unchecked.saying("it has no name in the tailnet yet")
	case len(row.Addresses) == 0:
		return OK.saying("%s", row.Hostname)
	default:
		return OK.saying("%s (%s)", row.Hostname, row.Addresses[0])
	}
}

func (p *path) proxyHop() Finding {
	if err := p.whyNoTrials(); err != nil {
		return notTried(err)
	}
	var pods []string
	for _, r := range p.joined() {
		pods = append(pods, r.Pod.Name)
	}
	if p.group != nil {
		return OK.saying("Pod %s, of ProxyGroup %s", someOf(pods), p.group.Name)
	}
	return OK.saying("Pod %s", someOf(pods))
}

// traceEgress goes from a Pod to a target on the tailnet.
func (p *path) traceEgress(ctx context.Context) []Hop {
	var targets []Hop
	if egress := p.spec.Egress; egress != nil {
		targets = concurrently(egress.Ports, func(port towlinev1.EgressPort) []Hop { return p.tryTarget(ctx, port).at(LinkTarget) })
	}
	if len(targets) == 0 {
		targets = notTried(cmp.Or(p.whyNoTrials(), errors.New("it needs a port in the Service's spec.ports"))).at(LinkTarget)
	}
	service := OK.saying("%s.%s.svc leads to the proxies", p.row.Name, p.row.Namespace)
	if svc, ok := p.row.Object.(*corev1.Service); !ok {
		service = notTried(errors.New("it needs the right to list Services"))
	} else if e := p.row.Exposure; e != nil && names.CanonicalDNS(svc.Spec.ExternalName) != names.CanonicalDNS(e.Status.ClusterName) {
		service = Waiting.saying("its externalName is %q, and the operator has yet to point it at the proxies", svc.Spec.ExternalName)
	}
	caller := notTried(errors.New("it needs one of your Pods, which NetworkPolicies must let reach the proxies"))
	return caller.at(LinkCaller, service.at(LinkService, p.proxyHop().at(LinkProxy, targets...)...)...)
}

func (p *path) tryTarget(ctx context.Context, port towlinev1.EgressPort) Finding {
	if port.Protocol == corev1.ProtocolUDP {
		return notTried(fmt.Errorf("UDP port %d has no handshake to try", port.Port))
	}
	tried, err := p.dial(ctx, towlinev1.Backend{Port: port.Port})
	if err != nil {
		return notTried(err)
	}
	target := fmt.Sprintf("%s, port %d,", p.row.Target, port.Port)
	failed := tried.failures()
	if len(failed) == 0 {
		return OK.saying("%s accepts a connection from %s", target, tried.proxies())
	}
	finding := tried.verdict().saying("%s %s %s", target, failed.outcome(), failed.proxies())
	if failed[0].Outcome == wire.Refused {
		return finding.fixedBy("start what should listen on that port of the target, or correct spec.ports")
	}
	return finding.fixedBy("check that the target is online, and that its firewall and the tailnet's policy let %s reach that port; "+
		"--policy prints the grant", strings.Join(p.proxyTags(), ", "))
}

// concurrently traces each item, and joins the hops in order.
func concurrently[T any](items []T, trace func(T) []Hop) []Hop {
	hops := make([][]Hop, len(items))
	var tracing errgroup.Group
	tracing.SetLimit(maxQuestions)
	for i, item := range items {
		tracing.Go(func() error {
			hops[i] = trace(item)
			return nil
		})
	}
	_ = tracing.Wait() // Failures are among the hops.
	return slices.Concat(hops...)
}
