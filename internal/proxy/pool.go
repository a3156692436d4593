package proxy

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/background"
	"github.com/towline-k8s/towline/internal/proxy/health"
	"github.com/towline-k8s/towline/internal/proxy/serve"
)

// pool is the host in a Pod of the pool. It runs the device of each Exposure that is assigned to the Pod.
type pool struct {
	*host
	metrics http.Handler
	heap    *heapKeeper
	// deviceRuns is called whenever a device is found to be on the tailnet.
	deviceRuns func()

	working sync.WaitGroup
	mu      sync.Mutex
	// workers has the newest worker for each Exposure, by name.
	workers map[string]*worker
}

func (h *host) runPool(ctx context.Context) {
	p := &pool{host: h, heap: newHeapKeeper(), workers: map[string]*worker{}}
	avoidHugePages()
	defer background.Start(p.heap.run)()
	assignee := h.opts.Pod
	if h.opts.EgressGroup {
		assignee = h.opts.Fleet
		defer h.startHub(ctx)()
	}
	p.metrics = newPoolMetrics(h.Budget, h.Wide, p.devices)
	firstDevice := make(chan struct{})
	p.deviceRuns = sync.OnceFunc(func() { close(firstDevice) })

	exposures := h.Cluster.WatchAssigned(assignee,
		func(e *towlinev1.Exposure) { p.follow(ctx, e.Name, e) },
		func(e *towlinev1.Exposure) { p.follow(ctx, e.Name, nil) })
	var watching sync.WaitGroup
	config := h.Cluster.WatchSecret(names.ConfigSecret(h.opts.Fleet), p.configure)
	for _, watch := range []cache.Controller{exposures, config} {
		watching.Go(func() { watch.RunWithContext(ctx) })
	}
	if cache.WaitForCacheSync(ctx.Done(), exposures.HasSynced) {
		p.awaitFirstDevice(ctx, firstDevice)
		h.probes.SetState(health.State{HasAddress: true})
	}

	<-ctx.Done()
	h.probes.SetState(health.State{HasAddress: true, Draining: true})
	watching.Wait()
	p.working.Wait()
}

// awaitFirstDevice holds up a rollout until this Pod has shown that it can run
// a device. It waits for no more than one, since an unready Pod counts as
// serving none, and one device's trouble must not become the others'.
func (p *pool) awaitFirstDevice(ctx context.Context, runs <-chan struct{}) {
	p.mu.Lock()
	expected := false
	for _, w := range p.workers {
		expected = expected || w.request.runsDevice()
	}
	p.mu.Unlock()
	if !expected {
		return
	}
	select {
	case <-runs:
	case <-time.After(serve.StartupTimeout):
	case <-ctx.Done():
	}
}

// configure applies the pool's own config, which is for the Pod and not for its devices.
func (p *pool) configure(secret *corev1.Secret) {
	config, found, err := wire.ReadConfig(secret)
	if err != nil {
		slog.Error("keeping the last good config", "error", err)
	}
	if found {
		p.configureProbes(config.Settings, p.metrics)
	}
}

// follow takes what the watch says about an Exposure, which is nil if it is not assigned here.
func (p *pool) follow(ctx context.Context, name string, e *towlinev1.Exposure) {
	p.mu.Lock()
	defer p.mu.Unlock()
	previous := p.workers[name]
	if previous != nil && previous.request == requestOf(e) {
		previous.update(e)
		return
	}
	ctx, end := context.WithCancel(ctx)
	w := &worker{pool: p, request: requestOf(e), exposure: e, end: end, ended: make(chan struct{})}
	p.workers[name] = w
	p.working.Go(func() {
		defer close(w.ended)
		defer end()
		if previous != nil {
			previous.end()
			<-previous.ended
		}
		w.run(ctx)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.workers[name] == w {
			delete(p.workers, name)
		}
	})
}

// devices gives the running devices, each with its Exposure.
func (p *pool) devices() map[*serve.Device]*towlinev1.Exposure {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := map[*serve.Device]*towlinev1.Exposure{}
	for _, w := range p.workers {
		if w.device != nil {
			all[w.device] = w.exposure
		}
	}
	return all
}
