// Package proxy is the host of a proxy's Pod. It owns what the process has once:
// the API client, the probes and metrics, the kernel path and the pacing of memory.
// It runs devices from package serve: its replica's, or in the pool, those assigned to it.
package proxy

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"k8s.io/client-go/rest"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/cluster"
	"github.com/towline-k8s/towline/internal/proxy/fence"
	"github.com/towline-k8s/towline/internal/proxy/health"
	"github.com/towline-k8s/towline/internal/proxy/serve"
	"github.com/towline-k8s/towline/internal/proxy/tcp"
)

// host is what the devices of a process share.
type host struct {
	serve.Host
	opts   Options
	probes *health.Server
}

// Run serves until the context ends, then drains and returns. A Pod that is fenced stops at once, with an error.
func Run(ctx context.Context, config *rest.Config, opts Options) error {
	var datapath serve.Datapath
	if opts.Kernel {
		var closePath func()
		datapath, closePath = serve.OpenKernel(opts.PodIPs)
		defer closePath()
	}
	h, err := newHost(config, opts)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	h.Fenced, h.Fence = context.WithCancel(context.Background())
	defer h.Fence()
	context.AfterFunc(h.Fenced, stop)
	if opts.Pool {
		h.runPool(ctx)
	} else {
		h.runReplica(ctx, datapath)
	}
	if h.Fenced.Err() != nil {
		return errors.Join(fence.ErrFenced, h.probes.Close())
	}
	return h.probes.Close()
}

func newHost(config *rest.Config, opts Options) (*host, error) {
	client, err := cluster.Connect(config, opts.Namespace)
	if err != nil {
		return nil, err
	}
	probes, err := health.Listen(health.Options{
		Addrs:                opts.HealthAddrs,
		DebugAddr:            opts.DebugAddr,
		PodIPs:               opts.PodIPs,
		HealthyWhileDraining: opts.EgressGroup,
	})
	if err != nil {
		return nil, err
	}
	return &host{opts: opts, probes: probes, Host: serve.Host{
		Cluster:         client,
		PodUID:          opts.PodUID,
		PodIPs:          opts.PodIPs,
		ACMEDirectory:   opts.ACMEDirectory,
		NeverUploadLogs: opts.NeverUploadLogs,
		Disabled:        opts.Disabled,
		Scale:           opts.Scale,
		Network:         opts.network,
		Budget:          tcp.NewBudget(bufferBudget(memlimit.FromCgroup)),
	}}, nil
}

// runDevice runs a device until the context ends, and serves its count of peers and its trials meanwhile.
func (h *host) runDevice(ctx context.Context, replica string, device *serve.Device) {
	removePeers := h.probes.AddPeers(wire.PeersPath(h.PodUID, replica), device.Peers)
	defer removePeers()
	removeTrials := h.probes.AddTrials(wire.TrialsPrefix(h.PodUID, replica), device.ServeTrial)
	defer removeTrials()
	device.Run(ctx)
}

// configureProbes applies the settings that hold for the whole Pod.
func (h *host) configureProbes(settings wire.Settings, metrics http.Handler) {
	if !settings.Metrics {
		metrics = nil
	}
	h.probes.SetMetrics(metrics)
	if err := h.probes.SetDebug(settings.Debug); err != nil {
		slog.Error("cannot switch profiling", "error", err)
	}
}
