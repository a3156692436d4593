package wide

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/util/workqueue"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/translate"
)

// newPerPass bounds the Services that one pass makes, so that thousands of new peers delay no change of endpoints for long.
const newPerPass = 128

func peerService(name string) string {
	return names.Child(names.ParentPeer, name, tailnet.FirstLabel(name))
}

// inParallel begins no further call after the first error, which it returns. Calls under way are finished.
func inParallel(ctx context.Context, peers []*peer, do func(*peer) error) error {
	going, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	workqueue.ParallelizeUntil(going, parallelism, len(peers), func(i int) {
		if err := do(peers[i]); err != nil {
			fail(err)
		}
	})
	return context.Cause(going)
}

// providePeers gives each peer its Service. It gives up at the first error, as after that the
// cluster's addresses or a quota have probably run out. Its own writes bring on the next pass.
func (p *pass) providePeers(ctx context.Context) error {
	var outdated, missing []*peer
	for _, name := range slices.Sorted(maps.Keys(p.peers)) {
		if want, svc := p.peers[name], p.services[name]; svc == nil {
			missing = append(missing, want)
		} else if !want.servedBy(svc) {
			outdated = append(outdated, want)
		}
	}
	var mu sync.Mutex
	return inParallel(ctx, append(outdated, missing[:min(len(missing), newPerPass)]...), func(want *peer) error {
		svc, err := p.providePeer(ctx, want)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			p.services[want.name] = svc
		}
		return err
	})
}

func (want *peer) servedBy(svc *corev1.Service) bool {
	return portsOf(svc).Equal(want.ports)
}

// providePeer keeps the Pod port of each port that the Service has already. The Service is their only record.
func (p *pass) providePeer(ctx context.Context, want *peer) (*corev1.Service, error) {
	key := p.fleets.Key(peerService(want.name))
	meta := metav1.ObjectMeta{
		Namespace: key.Namespace, Name: key.Name, Labels: render.Parent{Type: names.ParentPeer, Name: tailnet.FirstLabel(want.name)}.Labels(),
	}
	svc, err := read[corev1.Service](ctx, p.client, meta)
	if err != nil {
		return nil, err
	}
	var ports []corev1.ServicePort
	for _, each := range slices.SortedFunc(maps.Keys(want.ports), port.compare) {
		if i := slices.IndexFunc(svc.Spec.Ports, func(p corev1.ServicePort) bool { return each == port{p.Protocol, p.Port} }); i >= 0 {
			ports = append(ports, svc.Spec.Ports[i])
			continue
		}
		podPort, err := p.egress.PeerPort(ctx, key)
		if err != nil {
			return nil, err
		}
		ports = append(ports, corev1.ServicePort{
			Name: translate.PortName(each.protocol, each.number), Protocol: each.protocol, Port: each.number, TargetPort: intstr.FromInt32(podPort),
		})
	}
	return svc, p.egress.Write(ctx, svc, meta.Labels, func() {
		metav1.SetMetaDataAnnotation(&svc.ObjectMeta, wire.AnnotationPeer, want.name)
		svc.Spec.Ports = ports
	})
}

// routePeers brings the endpoints of every peer's Service up to date.
func (p *pass) routePeers(ctx context.Context) error {
	return inParallel(ctx, slices.Collect(maps.Values(p.peers)), func(each *peer) error {
		if svc := p.services[each.name]; svc != nil {
			return p.route(ctx, svc, carriers(p.pods, each.users))
		}
		return nil
	})
}

// routeHealth keeps the Service through which the gate and the drain see where the pool's traffic goes.
func (p *pass) routeHealth(ctx context.Context) error {
	meta := metav1.ObjectMeta{Namespace: p.fleets.Namespace, Name: names.EgressPool, Labels: render.EgressPool().Parent.Labels()}
	svc, err := p.ensureService(ctx, meta, "", tcpPort("health", wire.HealthPort, wire.HealthPort))
	if err != nil {
		return err
	}
	return p.route(ctx, svc, carriers(p.pods, p.objects))
}
