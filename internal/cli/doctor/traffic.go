package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

func (p *path) checkCertificate(context.Context) Finding {
	switch expiry := p.row.CertificateExpiry; {
	case p.spec.HTTP == nil, expiry.IsZero() && !p.spec.HTTP.ServesOwnName():
		return Finding{}
	case expiry.IsZero() && p.row.Problem != nil && linkOf(p.row.Problem.Reason) == LinkCertificate:
		return Finding{} // The problem says why.
	case expiry.IsZero():
		return gravest(Unchecked.saying("none is served"), p.whyNoCertificate())
	case expiry.Before(time.Now()):
		return Broken.saying("it expired at %s: renew a certificate of your own, and else see the proxy's log", expiry.Format(time.RFC3339))
	default:
		return OK.saying("valid until %s", expiry.Format(time.DateOnly))
	}
}

// whyNoCertificate asks the proxies' reports, since an Exposure shows one problem, and its backends' come first.
func (p *path) whyNoCertificate() Finding {
	for _, r := range p.replicas {
		entry, _ := r.Entry(p.row.Exposure)
		if problem := entry.Problem; problem != nil && linkOf(problem.Reason) == LinkCertificate && problem.Severity == towlinev1.Failure {
			return findingOf(problem)
		}
	}
	return Finding{}
}

// checkEndpoints is broken only when no backend is left to answer.
func (p *path) checkEndpoints(ctx context.Context) Finding {
	if p.spec.Egress != nil && p.serves() {
		return OK.saying("the proxies have a route to %s", p.row.Target)
	}
	var up []string
	var worst Finding
	for _, backend := range p.backends() {
		if backend.Down {
			worst = gravest(worst, p.whyDown(ctx, backend))
		} else if !slices.Contains(up, backend.Service) {
			up = append(up, backend.Service)
		}
	}
	if len(up) == 0 {
		return worst
	}
	return gravest(OK.saying("ready: Service %s", someOf(up)), worst.softened())
}

func (p *path) backends() []towlinev1.Backend {
	var backends []towlinev1.Backend
	if forward := p.spec.Forward; forward != nil && p.row.Kind == towlinev1.SourceService {
		backends = append(backends, towlinev1.Backend{Service: p.row.Name, Down: forward.Down})
	}
	if p.spec.HTTP != nil {
		backends = slices.AppendSeq(backends, p.spec.HTTP.Backends())
	}
	return slices.DeleteFunc(backends, func(b towlinev1.Backend) bool { return b.Service == "" })
}

// serviceOf gives a backend's Service, or nil if it was not read.
func (p *path) serviceOf(backend towlinev1.Backend) *corev1.Service {
	source := towlinev1.Source{Kind: towlinev1.SourceService, Namespace: cmp.Or(backend.Namespace, p.row.Namespace), Name: backend.Service}
	svc, _ := p.snapshot.Object(source).(*corev1.Service)
	return svc
}

// whyDown tells a selector that matches nothing from Pods that are not ready.
func (p *path) whyDown(ctx context.Context, backend towlinev1.Backend) Finding {
	svc, name := p.serviceOf(backend), backend.Service
	var list discoveryv1.EndpointSliceList
	if svc == nil || len(svc.Spec.Selector) == 0 ||
		p.cluster.List(ctx, &list, client.InNamespace(svc.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: name}) != nil {
		return Broken.saying("Service %s has no ready endpoint: check what is behind it [NoReadyBackend]", name)
	}
	selector := labels.Set(svc.Spec.Selector).String()
	if slices.ContainsFunc(list.Items, func(slice discoveryv1.EndpointSlice) bool { return len(slice.Endpoints) > 0 }) {
		return Broken.saying(
			"no Pod of Service %s is ready: see kubectl -n %s describe pods -l %s [NoReadyBackend]", name, svc.Namespace, selector)
	}
	return Broken.saying(
		"the selector of Service %s (%s) matches no running Pod with its target port: correct it, or start the Pods [NoReadyBackend]",
		name, selector)
}

// checkPath asks each proxy how it reaches the peers that it has lately sent to.
func (p *path) checkPath(ctx context.Context) Finding {
	var all wire.Peers
	var buffer string
	asked := 0
	for _, r := range p.joined() {
		peers, err := ask[wire.Peers](ctx, p.proxies, r.Pod, wire.PeersPath(r.Pod.UID, r.name), nil)
		if err != nil {
			return Unchecked.saying("%v; tailscale ping on a client shows it too", err)
		}
		asked++
		buffer = cmp.Or(buffer, bufferNote(r.Pod.Spec.NodeName, peers.UDPBuffer))
		all = wire.Peers{
			Known: max(all.Known, peers.Known), Direct: all.Direct + peers.Direct, PeerRelay: all.PeerRelay + peers.PeerRelay,
			DERP: all.DERP + peers.DERP, Relayed: append(all.Relayed, peers.Relayed...),
		}
	}
	if asked == 0 {
		return Unchecked.saying("there is no proxy that you can ask")
	}
	finding := judgePeers(all)
	finding.Text += buffer
	return finding
}

// bufferNote changes no verdict, as most nodes have such a limit and most traffic never meets it.
func bufferNote(node string, granted int) string {
	if granted == 0 || granted >= wire.UDPBufferWanted {
		return ""
	}
	return fmt.Sprintf("; node %s limits UDP buffers to %d KiB: for fast uploads, set net.core.rmem_max to %d there",
		node, granted>>10, wire.UDPBufferWanted)
}

func judgePeers(peers wire.Peers) Finding {
	counts := fmt.Sprintf("%d direct, %d through a peer relay, %d through DERP", peers.Direct, peers.PeerRelay, peers.DERP)
	switch {
	case peers.Known == 0:
		return Warning.saying("the proxy sees no other device: grant access to or from its tags in the tailnet policy")
	case peers.DERP > 0:
		slices.Sort(peers.Relayed)
		return Warning.saying(
			"relayed, which is slower: %s (%s); let UDP through, or use static endpoints or a PeerRelay (docs/operate/direct-connections.md)",
			counts, strings.Join(slices.Compact(peers.Relayed), ", "))
	case peers.Direct+peers.PeerRelay == 0:
		return Unchecked.saying("there was no traffic lately: send some, and ask again")
	}
	return OK.saying("active peers: %s", counts)
}
