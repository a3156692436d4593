package proxy

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/background"
	"github.com/towline-k8s/towline/internal/proxy/health"
	"github.com/towline-k8s/towline/internal/proxy/report"
	"github.com/towline-k8s/towline/internal/proxy/serve"
)

// request is what an Exposure asks of a Pod of the pool. The zero value asks nothing.
type request struct {
	uid        types.UID
	fleet      string
	assignment wire.Assignment
}

func requestOf(e *towlinev1.Exposure) request {
	if e == nil {
		return request{}
	}
	return request{uid: e.UID, fleet: e.Spec.Fleet, assignment: wire.AssignmentOf(e)}
}

func (r request) runsDevice() bool { return r.assignment.Pod != "" && r.assignment.Release == "" }

// worker carries out one request for as long as that is unchanged. It begins only
// when the one before it has ended, so a release is confirmed only after the
// device has stopped.
type worker struct {
	pool    *pool
	request request
	end     context.CancelFunc
	ended   chan struct{}

	// The pool's lock guards these.
	exposure *towlinev1.Exposure
	device   *serve.Device
}

// update needs the pool's lock.
func (w *worker) update(e *towlinev1.Exposure) {
	w.exposure = e
	if w.device != nil {
		w.device.SetExposure(e)
	}
}

func (w *worker) run(ctx context.Context) {
	switch {
	case ctx.Err() != nil || !slices.Contains(w.request.assignment.Pods(), w.pool.opts.Pod):
	case w.request.runsDevice():
		w.runDevice(ctx)
	case w.request.assignment.Release != "":
		w.confirmRelease(ctx)
	}
}

// replica names the device of the request that is this Pod's.
func (w *worker) replica() string {
	return names.Replica(w.request.fleet, slices.Index(w.request.assignment.Pods(), w.pool.opts.Pod))
}

// runDevice runs the device under the names that its private fleet's Pod would use.
func (w *worker) runDevice(ctx context.Context) {
	p, replica := w.pool, w.replica()
	secret, err := p.Cluster.AwaitSecret(ctx, replica)
	if err != nil {
		return // The context has ended.
	}
	log, dir := slog.With("fleet", w.request.fleet), filepath.Join(p.opts.Dir, replica)
	device := serve.New(&p.Host, serve.Options{
		Replica:     replica,
		Private:     true,
		Dir:         dir,
		AroundStart: p.heap.startDevice,
		// One device's settings, health or failure to stop must not reach the others.
		OnConfig: func(wire.Config) {},
		OnHealth: p.healthLogger(log),
		OnStuck:  func() { log.Error("a device does not stop, and so cannot move: delete this Pod") },
	}, secret)
	p.mu.Lock()
	w.device = device
	w.update(w.exposure)
	p.mu.Unlock()
	device.MarkListed()

	p.runDevice(ctx, replica, device)
	p.heap.deviceChanged()

	p.mu.Lock()
	w.device = nil
	p.mu.Unlock()
	if err := os.RemoveAll(dir); err != nil {
		log.Warn("cannot remove a device's scratch directory", "error", err)
	}
	log.Info("a device of the pool has stopped")
}

// confirmRelease keeps the confirmation in the device's report until the operator has acted on it.
func (w *worker) confirmRelease(ctx context.Context) {
	p, name := w.pool, names.Report(w.replica())
	writer := report.NewWriter(p.Cluster.ConfigMaps, name, p.PodUID)
	writer.SetReleased(w.request.assignment.Release)
	defer background.Start(writer.Run)()
	p.Cluster.WatchConfigMap(name, writer.Observe).RunWithContext(ctx)
}

// healthLogger gives a function that logs each change of one device's health.
func (p *pool) healthLogger(log *slog.Logger) func(health.State) {
	var last health.State
	return func(state health.State) {
		if state == last {
			return
		}
		last = state
		if state.NotReady == "" {
			p.deviceRuns()
		}
		log.Info("a device of the pool has changed", "notReady", state.NotReady, "stopping", state.Draining)
	}
}
