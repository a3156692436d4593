package egress

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/wait"
)

// The Pod ports that are handed out. Below lie pinned ports and those that
// Tailscale's operator gave out, and above the kernel's ephemeral ports.
const (
	firstPodPort = 11000
	lastPodPort  = 32767
	podPortCount = lastPodPort - firstPodPort + 1
)

const (
	// portHold keeps a port from other Services until every proxy and
	// kube-proxy has forgotten its last use.
	portHold = 2 * time.Minute
	// indexPodPort finds the Exposure, or the peer's Service, that has a slot.
	indexPodPort = "egress.podPort"
)

// slot is one Pod port of one group.
type slot struct {
	fleet string
	port  int32
}

func (s slot) String() string { return s.fleet + "/" + strconv.Itoa(int(s.port)) }

// Ports hands out Pod ports. The Exposures and the peers' Services are the record of which are in
// use; holds cover the time before a new use shows in the cache, and the time
// after a use has ended.
type Ports struct {
	reader client.Reader
	scale  wait.Scale

	mu sync.Mutex
	// next moves on through the range, so finding a port takes few look-ups.
	next int32
	// holds has the key of the user's Service for which each slot is reserved.
	holds *cache.Expiring
}

func newPorts(reader client.Reader, scale wait.Scale) *Ports {
	// Holds do not survive a restart. A random start makes it unlikely that one was needed.
	return &Ports{reader: reader, scale: scale, next: rand.Int32N(podPortCount), holds: cache.NewExpiring()}
}

// assign fills in the PodPorts of spec, keeping those in earlier where it can.
// It returns a *towlinev1.Problem if the user must act.
func (p *Ports) assign(ctx context.Context, spec *towlinev1.ExposureSpec, earlier []towlinev1.EgressPort) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range spec.Egress.Ports {
		if err := p.keep(ctx, spec, &spec.Egress.Ports[i], earlier); err != nil {
			return err
		}
	}
	// New ports come last, so that none takes the number of one that is kept.
	for i := range spec.Egress.Ports {
		if port := &spec.Egress.Ports[i]; port.PodPort == 0 {
			var err error
			if port.PodPort, err = p.choose(ctx, spec.Fleet, sourceKey(spec)); err != nil {
				return err
			}
		}
	}
	return nil
}

// keep claims the Pod port that is pinned for a port, or else its earlier one. That is not kept
// if another Service has it, or if it was a pinned one, which a NetworkPolicy treats differently.
func (p *Ports) keep(ctx context.Context, spec *towlinev1.ExposureSpec, port *towlinev1.EgressPort, earlier []towlinev1.EgressPort) error {
	s, pinned := slot{spec.Fleet, port.PodPort}, port.PodPort != 0
	for _, old := range earlier {
		if !pinned && old.Protocol == port.Protocol && old.Port == port.Port && old.PodPort > translate.LastPinnedPort {
			s.port = old.PodPort
		}
	}
	if s.port == 0 {
		return nil
	}
	switch holder, err := p.claim(ctx, s, sourceKey(spec)); {
	case err != nil:
		return err
	case holder == nil || *holder == sourceKey(spec):
		port.PodPort = s.port
	case pinned:
		return &towlinev1.Problem{Reason: reason.PodPortTaken, Message: fmt.Sprintf(
			"Pod port %d of ProxyGroup %s belongs to Service %s, or did until a moment ago: choose another in annotation %s",
			s.port, s.fleet, holder, names.AnnotationPodPorts)}
	}
	return nil
}

// claim names the Service that has or holds a slot. If none does, it holds the slot for source, and gives nil.
func (p *Ports) claim(ctx context.Context, s slot, source client.ObjectKey) (*client.ObjectKey, error) {
	var users towlinev1.ExposureList
	if err := p.reader.List(ctx, &users, client.MatchingFields{indexPodPort: s.String()}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("finding the user of Pod port %s: %w", s, err)
	}
	if len(users.Items) > 0 {
		return new(sourceKey(&users.Items[0].Spec)), nil
	}
	if s.fleet == names.EgressPool {
		if peers := kube.Requests(ctx, p.reader, &corev1.ServiceList{}, client.MatchingFields{indexPodPort: s.String()}); len(peers) > 0 {
			return &peers[0].NamespacedName, nil
		}
	}
	if holder, held := p.holds.Get(s); held {
		return new(holder.(client.ObjectKey)), nil
	}
	p.holds.Set(s, source, p.scale.Of(portHold))
	return nil, nil
}

func (p *Ports) choose(ctx context.Context, fleet string, source client.ObjectKey) (int32, error) {
	for range podPortCount {
		p.next = (p.next + 1) % podPortCount
		s := slot{fleet, firstPodPort + p.next}
		if holder, err := p.claim(ctx, s, source); err != nil {
			return 0, err
		} else if holder == nil {
			return s.port, nil
		}
	}
	if fleet == names.EgressPool {
		return 0, &towlinev1.Problem{Reason: reason.TooManyPeers,
			Message: "every Pod port of the egress pool is in use, or was until a moment ago: if this lasts, match fewer peers or ports"}
	}
	return 0, &towlinev1.Problem{Reason: reason.ProxyGroupFull, Message: fmt.Sprintf(
		"all %d Pod ports of ProxyGroup %s are in use: move this Service to another group", podPortCount, fleet)}
}

// inEgressPool gives out one Pod port of the egress pool.
func (p *Ports) inEgressPool(ctx context.Context, source client.ObjectKey) (int32, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.choose(ctx, names.EgressPool, source)
}

// rest holds the ports of an Exposure or a peer's Service that has just changed or gone.
func (p *Ports) rest(old client.Object) {
	holder := client.ObjectKeyFromObject(old)
	if e, ok := old.(*towlinev1.Exposure); ok {
		holder = sourceKey(&e.Spec)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range slots(old) {
		p.holds.Set(s, holder, p.scale.Of(portHold))
	}
}

func slots(obj client.Object) (all []slot) {
	switch obj := obj.(type) {
	case *corev1.Service:
		for _, port := range wire.PeerPortsOf(obj) {
			all = append(all, slot{names.EgressPool, port.PodPort})
		}
	case *towlinev1.Exposure:
		if wide := obj.Spec.WideEgress; wide != nil {
			all = append(all, slot{names.EgressPool, wide.ProxyPort})
		}
		if onGroup(&obj.Spec) {
			for _, port := range obj.Spec.Egress.Ports {
				all = append(all, slot{obj.Spec.Fleet, port.PodPort})
			}
		}
	}
	return all
}

func podPortKeys(obj client.Object) []string {
	var keys []string
	for _, s := range slots(obj) {
		keys = append(keys, s.String())
	}
	return keys
}

func onGroup(spec *towlinev1.ExposureSpec) bool { return spec.Egress != nil && spec.Device == nil }

func sourceKey(spec *towlinev1.ExposureSpec) client.ObjectKey {
	return client.ObjectKey{Namespace: spec.Source.Namespace, Name: spec.Source.Name}
}
