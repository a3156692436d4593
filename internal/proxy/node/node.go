// Package node runs one tailnet device in user space. It logs in, keeps the
// device's preferences and advertisements as they were asked for, and hands
// every inbound flow to a Handler or a Kernel. A process may run several.
package node

import (
	"context"
	"log/slog"
	"net/netip"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/mapcache"
	"github.com/towline-k8s/towline/internal/proxy/state"
	"github.com/towline-k8s/towline/internal/proxy/tcp"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
	"github.com/towline-k8s/towline/internal/wait"
)

const retryPause = time.Second

// Options configure a Node.
type Options struct {
	// State is the device's state Secret. The caller runs it.
	State *state.Secret
	// Dir is a scratch directory for this device alone.
	Dir    string
	PodUID types.UID
	// Port is the WireGuard port. Zero picks one.
	Port uint16
	// NeverUploadLogs overrides Settings.LogUpload.
	NeverUploadLogs bool
	Scale           wait.Scale
	Handler         tsinternal.Handler
	// Kernel is nil for a device that runs in user space alone.
	Kernel tsinternal.Kernel
	// Disabled are the speed-ups that the device does without.
	Disabled tsinternal.Disabled
	Budget   *tcp.Budget
	// AdmitControl, unless nil, may hold up or refuse each new connection to the control plane.
	AdmitControl func(context.Context) error
	// MayResume reports whether the device is known to be this Pod's, as it must be to use a cached map. It must not block.
	MayResume func() bool
	// AroundStart, unless nil, must call start, which allocates the buffers of a run of tsnet.
	AroundStart func(start func())
	// Needed, unless nil, gives the tailnet addresses that the device is there to reach.
	Needed func() []netip.Addr
	// OnApplied, unless nil, is given the outcome of each try to apply the config and the offer. It must not block.
	OnApplied func(error)
	// OnStatus is called when Status changes. It must not block.
	OnStatus func()
	// OnTailnet is called when peers, names, routes or grants may have
	// changed. It must not block.
	OnTailnet func()
}

// Node is one device. Its methods are safe for concurrent use.
type Node struct {
	opts  Options
	store *state.Store
	// cache is the instance's while there is one, and else Run's.
	cache *mapcache.Cache
	wake  chan struct{}

	status   atomic.Pointer[Status]
	instance atomic.Pointer[instance]
	exitNode atomic.Pointer[tailcfg.StableNodeID]
	login    login // Run's alone

	mu     sync.Mutex
	config *wire.Config
	offer  offer
}

// New loads a device's identity. It starts once it is configured and run.
func New(opts Options) *Node {
	if opts.AroundStart == nil {
		opts.AroundStart = func(start func()) { start() }
	}
	if opts.OnApplied == nil {
		opts.OnApplied = func(error) {}
	}
	n := &Node{opts: opts, store: state.NewStore(opts.State), wake: make(chan struct{}, 1), offer: newOffer()}
	n.cache = mapcache.Open(filepath.Join(opts.Dir, "netmap"), opts.State, opts.PodUID)
	refused, asked := opts.State.Get(wire.KeyReissue)
	n.login = login{asked: asked, refused: string(refused)}
	n.exitNode.Store(new(tailcfg.StableNodeID))
	n.status.Store(&Status{Device: wire.Device{Problem: problemConnecting}})
	return n
}

// Configure applies a config without a restart.
func (n *Node) Configure(config wire.Config) {
	n.mu.Lock()
	n.config = &config
	n.mu.Unlock()
	n.poke()
}

// Status gives a snapshot, which must not be changed.
func (n *Node) Status() *Status { return n.status.Load() }

// Speedups gives the state of each speed-up, or nil while tsnet does not run. The map must not be changed.
func (n *Node) Speedups() map[tsinternal.Speedup]tsinternal.State {
	if s := n.instance.Load(); s != nil {
		return s.server.Speedups()
	}
	return nil
}

// Run keeps the device on the tailnet until the context ends. It does not log out.
func (n *Node) Run(ctx context.Context) {
	defer n.cache.HandOver()
	defer n.stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.wake:
		}
		n.mu.Lock()
		config := n.config
		n.mu.Unlock()
		if config == nil {
			continue
		}
		changed, err := n.step(ctx, *config)
		n.publish(n.observe(err))
		n.opts.OnApplied(err)
		pause := time.Duration(0)
		if err != nil && ctx.Err() == nil {
			slog.Error("cannot run the device as configured; trying again", "error", err)
			pause = retryPause
			n.poke()
		} else if changed {
			pause = n.batchPause()
		}
		if wait.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// step moves the device towards its config, and reports whether what it advertises changed.
func (n *Node) step(ctx context.Context, config wire.Config) (bool, error) {
	if err := n.settleLogin(ctx, config); err != nil {
		return false, err
	}
	s := n.instance.Load()
	if s == nil {
		return false, nil
	}
	if err := s.applyConfig(config.Node); err != nil {
		return false, err
	}
	s.resume()
	if err := s.applyAddresses(); err != nil {
		return false, err
	}
	if err := s.applyEndpoints(config.Node); err != nil {
		return false, err
	}
	defer s.greet()
	return n.applyOffer(s)
}

func (n *Node) publish(status *Status) {
	old := n.status.Load()
	if reflect.DeepEqual(old, status) {
		return
	}
	if !reflect.DeepEqual(old.Device, status.Device) {
		logDevice(status.Device)
		n.recordDevice(status.Device)
	}
	n.status.Store(status)
	n.opts.OnStatus()
}

func (n *Node) stop() {
	if s := n.instance.Swap(nil); s != nil {
		s.close()
		n.opts.OnTailnet()
	}
}

func (n *Node) poke() { raise(n.wake) }

func raise(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
