package proxy

import (
	"context"
	"log/slog"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/background"
	"github.com/towline-k8s/towline/internal/proxy/wide"
)

// startHub makes the Pod one of the egress pool. It returns once the peers' ports are open, so
// that no device reports that it serves before. They stay open until stop, for the devices' last flows.
func (h *host) startHub(ctx context.Context) (stop func()) {
	hub := wide.NewHub(wide.Options{
		Addresses:      h.PodIPs,
		CallersCurrent: h.Cluster.Leader.Active,
		Scale:          h.Scale,
		Log:            logr.FromSlogHandler(slog.Default().Handler()),
	})
	h.Wide = hub
	h.probes.SetPreStop(hub.PreStop)
	services := h.Cluster.WatchPeerServices(
		func(svc *corev1.Service) { hub.SetPorts(svc.Name, wire.PeerPortsOf(svc)) },
		func(svc *corev1.Service) { hub.SetPorts(svc.Name, nil) })
	stopHub, stopWatch := background.Start(hub.Run), background.Start(services.RunWithContext)
	cache.WaitForCacheSync(ctx.Done(), services.HasSynced)
	return func() {
		stopWatch()
		stopHub()
	}
}
