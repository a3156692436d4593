// Package serve is one device of a proxy. A Device joins the tailnet, serves the
// Exposures that its host gives it, and reports what it has applied. While the
// API server is away it keeps serving what it last saw.
//
// Each Exposure has a handler, which says what is done with its traffic, and a
// binding, which says at which addresses that traffic arrives.
package serve

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/apiserver"
	"github.com/towline-k8s/towline/internal/proxy/background"
	"github.com/towline-k8s/towline/internal/proxy/certs"
	"github.com/towline-k8s/towline/internal/proxy/egress"
	"github.com/towline-k8s/towline/internal/proxy/fence"
	"github.com/towline-k8s/towline/internal/proxy/l4"
	"github.com/towline-k8s/towline/internal/proxy/l7"
	"github.com/towline-k8s/towline/internal/proxy/node"
	"github.com/towline-k8s/towline/internal/proxy/reach"
	"github.com/towline-k8s/towline/internal/proxy/report"
	"github.com/towline-k8s/towline/internal/proxy/socket"
	"github.com/towline-k8s/towline/internal/proxy/state"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// DrainTime is how long clients get to move away from a withdrawn address.
	DrainTime = 20 * time.Second
	// finishTime is how long requests in flight get to end after that.
	finishTime = 5 * time.Second
	// StopTimeout is how long a Device's parts get to stop, once no traffic is left.
	StopTimeout = 30 * time.Second
	// lastPacketsDelay lets the last packets of closed connections leave the device.
	lastPacketsDelay = 100 * time.Millisecond
	// lastWriteTimeout bounds the writes to the API server on the way out. A pool hands over all its devices' maps at once.
	lastWriteTimeout = 5 * time.Second
)

// Device is one identity on the tailnet. It shares no table, certificate, limit or socket with another.
type Device struct {
	host    *Host
	opts    Options
	network Network
	// firstState is the state Secret as it was when the Device was made.
	firstState *corev1.Secret

	guard   *fence.Guard
	state   *state.Secret
	report  *report.Writer
	metrics *metrics

	handlers *handlerTable
	node     *node.Node
	reach    *reach.Monitor
	flows    *l4.Engine
	web      *l7.Proxy
	certs    *certs.Manager
	egress   *egress.Server
	// apiServer makes the API server proxy when it is first needed.
	apiServer func() (*apiserver.Proxy, error)
	names     *nameService

	reconciler *reconciler
	refusals   refusals
	lapses     lapses
	// configRead is told whether each config could be read.
	configRead func(error)
	replicas   atomic.Int32
	noACME     atomic.Bool
}

// New makes a Device from its state Secret. The caller must Run it.
func New(host *Host, opts Options, secret *corev1.Secret) *Device {
	d := &Device{host: host, opts: opts, network: host.Network, firstState: secret, handlers: &handlerTable{}}
	d.guard = fence.NewGuard(func(ctx context.Context) (*corev1.Secret, error) {
		return host.Cluster.Secrets.Get(ctx, opts.Replica, metav1.GetOptions{})
	}, host.PodUID, host.Scale, host.Fence)
	d.state = state.NewSecret(host.Cluster.Secrets, secret)
	d.report = report.NewWriter(host.Cluster.ConfigMaps, names.Report(opts.Replica), host.PodUID)
	d.metrics = newMetrics(d)
	d.names = &nameService{device: d}
	d.reconciler = newReconciler(d)
	d.refusals.later = d.reconciler.enqueueAfter
	d.lapses.changed = func() { d.reconciler.notify(deviceChanged) }
	d.configRead = d.lapses.track("read its config")
	d.state.OnRefusal(d.lapses.track("save its identity"))
	if wire.NodeID(secret) != "" {
		d.reconciler.startup.resumed = time.Now()
	}
	d.apiServer = sync.OnceValues(d.newAPIServer)

	if d.network.Permit == nil {
		d.network.Permit = l4.PodGuard(host.PodIPs...)
	}
	d.reach = reach.NewMonitor(host.Scale, d.reconciler.enqueue)
	d.flows = l4.NewEngine(l4.Options{
		Reach:            d.reach,
		Permit:           d.network.Permit,
		EndpointsCurrent: host.Cluster.Leader.Active,
		Scale:            host.Scale,
		Disabled:         host.Disabled,
		Observer:         d.metrics.flow,
		Meter:            d.metrics.exposures.Flows,
	})
	d.network = d.network.withDefaults(d.flows)
	log := logr.FromSlogHandler(slog.Default().Handler())
	d.web = l7.New(l7.Options{
		Log:              log,
		Dial:             d.dialBackend,
		EndpointsCurrent: host.Cluster.Leader.Active,
		Budget:           host.Budget,
		TransportOnly:    host.Disabled.Has(tsinternal.InlineHTTP),
		Reach:            d.reach,
		Observe:          d.metrics.request,
		Accepted:         d.metrics.exposures.Accepted,
	})
	d.node = d.newNode()
	d.certs = certs.New(certs.Options{
		Secrets:     host.Cluster.Certificates,
		Pod:         opts.Replica,
		StateSecret: opts.Replica,
		SetDNS:      d.node.SetDNS,
		Granted:     func(fqdn string) bool { return d.node.Status().CertDomains[fqdn] },
		Changed:     d.reconciler.enqueue,
		HTTPClient:  d.network.ACME,
		Scale:       host.Scale,
		Log:         log,
	})
	d.egress = egress.New(egress.Options{
		Tailnet:   d.node,
		Engine:    d.flows,
		Kernel:    opts.Datapath.path,
		Addresses: host.PodIPs,
		Redirect:  opts.Redirect,
		Changed:   func() { d.reconciler.notify(egressChanged) },
		Scale:     host.Scale,
		Log:       log,
	})
	return d
}

func (d *Device) newNode() *node.Node {
	return node.New(node.Options{
		State:           d.state,
		Dir:             d.opts.Dir,
		PodUID:          d.host.PodUID,
		Port:            d.opts.WireGuardPort,
		NeverUploadLogs: d.host.NeverUploadLogs,
		Scale:           d.host.Scale,
		Handler:         d.handlers,
		Kernel:          d.opts.Datapath.attach(d),
		Disabled:        d.host.Disabled,
		Budget:          d.host.Budget,
		AdmitControl:    d.guard.Admit,
		MayResume:       d.guard.Confirmed,
		AroundStart:     d.opts.AroundStart,
		Needed:          func() []netip.Addr { return d.egress.Targets() },
		OnApplied:       d.lapses.track("apply its settings or advertise its addresses"),
		OnStatus:        func() { d.reconciler.notify(deviceChanged) },
		OnTailnet: func() {
			d.web.TailnetChanged()
			d.reconciler.notify(tailnetChanged)
		},
	})
}

// dialBackend takes HTTP through the guard that every other flow passes.
func (d *Device) dialBackend(ctx context.Context, _, address string) (net.Conn, error) {
	backend, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	return d.flows.Dial(ctx, l4.TCP, backend)
}

// Peers counts the device's peers by the path to them.
func (d *Device) Peers() wire.Peers {
	peers := d.node.Peers()
	peers.UDPBuffer = socket.GrantedUDPBuffer(wire.UDPBufferWanted)
	return peers
}

// PreStop is the pre-stop hook of an egress group's Pod.
func (d *Device) PreStop(w http.ResponseWriter, r *http.Request) { d.egress.PreStop(w, r) }

// Run serves until the context ends, and then drains. It stops the parts in
// order, so that each outlives those that use it.
func (d *Device) Run(ctx context.Context) {
	if d.guard.Observe(d.firstState) == nil && d.opts.Private {
		d.configure(d.firstState) // The login need not wait for the watch to show the same.
	}
	d.firstState = nil
	stopState := d.startUnlessFenced(d.state.Run)
	stopReport := d.startUnlessFenced(d.report.Run)
	stopNode := d.startUnlessFenced(d.node.Run)
	stopReconciler := background.Start(d.reconciler.run)
	stopWatches := background.Start(d.watch)

	<-ctx.Done()
	d.drain()
	d.finishRequests()

	defer time.AfterFunc(StopTimeout, d.opts.OnStuck).Stop()
	stopWatches()
	d.names.configure(wire.Names{})
	stopReconciler()
	d.egress.Close()
	d.certs.Close()
	time.Sleep(lastPacketsDelay)
	stopNode()
	stopReport()
	if d.host.Fenced.Err() == nil {
		d.writeLast()
	}
	stopState()
}

// startUnlessFenced starts a part that acts in the device's name. A fence ends it at once, in a drain too.
func (d *Device) startUnlessFenced(run func(context.Context)) (stop func()) {
	return background.StartWithin(d.host.Fenced, run)
}

func (d *Device) writeLast() {
	last, cancel := context.WithTimeout(d.host.Fenced, lastWriteTimeout)
	defer cancel()
	if err := d.state.Sync(last); err != nil {
		slog.Error("stopping with unsaved state", "error", err)
	}
	if err := d.report.Flush(last); err != nil {
		slog.Warn("stopping with an unsent report", "error", err)
	}
}

// watch follows the objects that belong to this device alone.
func (d *Device) watch(ctx context.Context) {
	cluster, name := d.host.Cluster, d.opts.Replica
	watches := []cache.Controller{
		cluster.WatchConfigMap(names.Report(name), d.report.Observe),
		cluster.WatchSecret(name, func(secret *corev1.Secret) {
			if d.guard.Observe(secret) != nil {
				return
			}
			d.state.Observe(secret)
			if d.opts.OnState != nil {
				d.opts.OnState(secret)
			}
			if d.opts.Private {
				d.configure(secret)
			}
		}),
	}
	if !d.opts.Private {
		watches = append(watches, cluster.WatchSecret(names.ConfigSecret(name), d.configure))
	}
	var running sync.WaitGroup
	for _, watch := range watches {
		running.Go(func() { watch.RunWithContext(ctx) })
	}
	running.Wait()
}

// configure applies the config in a Secret. Without a usable one, the last stays in force.
func (d *Device) configure(secret *corev1.Secret) {
	config, found, err := wire.ReadConfig(secret)
	if d.configRead(err); err != nil {
		slog.Error("keeping the last good config", "error", err)
	}
	if found {
		d.Configure(config)
	}
}

// Configure applies a config. The host calls it only before Run, to start without the API server.
func (d *Device) Configure(config wire.Config) {
	if d.host.ACMEDirectory != "" {
		config.Settings.ACMEDirectory = d.host.ACMEDirectory
	}
	d.replicas.Store(config.Settings.Replicas)
	d.noACME.Store(config.Settings.NoACME)
	d.certs.Configure(config.Settings)
	d.opts.OnConfig(config)
	d.node.Configure(config)
	d.names.configure(config.Settings.Names)
	d.metrics.log.SetEnabled(config.Settings.AccessLog)
}

// drain withdraws what the device advertises, and serves on while clients move.
func (d *Device) drain() {
	d.report.SetDraining()
	d.reconciler.notify(drainStarted)
	d.web.SetDraining(true)
	services, routes := d.node.Withdraw()
	if !d.node.Status().Running || !services && !routes {
		return
	}
	period := DrainTime
	if !services && d.replicas.Load() == 1 {
		// A lone router's clients wait for its successor, which waits for it to exit.
		period = time.Second
	}
	slog.Info("draining", "for", d.host.Scale.Of(period).String())
	_ = wait.Sleep(d.host.Fenced, d.host.Scale.Of(period)) // A fenced device has no clients to wait for.
}

// finishRequests gives requests and connections in flight a moment to end.
func (d *Device) finishRequests() {
	ctx, cancel := context.WithTimeout(context.Background(), d.host.Scale.Of(finishTime))
	defer cancel()
	if err := d.web.Shutdown(ctx); err != nil {
		slog.Info("closed requests that were still in flight")
	}
	for {
		open, _ := d.flows.Open()
		if open == 0 || wait.Sleep(ctx, 50*time.Millisecond) != nil {
			return
		}
	}
}
