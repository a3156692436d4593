package node

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tailscale.com/ipn"
	"tailscale.com/tailcfg"
	"tailscale.com/types/netmap"

	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
)

// instanceConfig is what tsnet can only be told when it starts.
type instanceConfig struct {
	controlURL string
	// authority is the control plane's, in PEM, if that is private.
	authority  string
	authKey    string
	uploadLogs bool
}

// instance is one run of tsnet, with one identity.
type instance struct {
	number  uint64
	started time.Time
	config  instanceConfig
	node    *Node
	server  *tsinternal.Server
	// ctx ends when the instance closes, which then waits for watcher.
	ctx     context.Context
	cancel  context.CancelFunc
	watcher sync.WaitGroup

	registration registration
	cached       *cachedMap
	directory    directory

	// sources are the addresses that the Kernel knows of.
	sources []netip.Addr

	// caProbe is set while the config has another authority than the instance.
	caProbe *caProbe

	endpoints endpoints
	applied   applied
	acks      acknowledgements
	hosted    hostedAddresses
	self      selfView

	announcement announcement
	// uplinkLost is watchUplink's verdict.
	uplinkLost atomic.Bool
}

var instanceCount atomic.Uint64

func (n *Node) startInstance(config instanceConfig, hostname string) (*instance, error) {
	// Nothing in the library's directory is worth keeping.
	dir := filepath.Join(n.opts.Dir, "tsnet")
	if err := os.RemoveAll(dir); err != nil {
		return nil, fmt.Errorf("emptying the scratch directory: %w", err)
	}
	from, port := n.cache.Load(n.store.Identity()), n.opts.Port
	if from != nil {
		port = cmp.Or(port, from.Presence.Port) // The library takes another if this one is in use.
	}
	s := &instance{number: instanceCount.Add(1), config: config, node: n, cached: newCachedMap(from)}
	var err error
	s.server, err = tsinternal.Start(tsinternal.Config{
		Dir:               dir,
		Hostname:          hostname,
		ControlURL:        config.controlURL,
		AuthKey:           config.authKey,
		Authority:         config.authority,
		Port:              port,
		UploadLogs:        config.uploadLogs,
		Store:             n.store,
		Handler:           n.opts.Handler,
		Kernel:            n.opts.Kernel,
		Disabled:          n.opts.Disabled,
		Budget:            n.opts.Budget,
		Logf:              s.logf,
		OnServicesFetched: s.servicesFetched,
		OnControlError:    s.controlFailed,
		AdmitControl:      n.opts.AdmitControl,
	})
	if err != nil {
		return nil, err
	}

	s.guessRelay()
	s.started = time.Now()
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.watcher.Go(func() { s.watch(s.ctx) })
	s.watcher.Go(func() { s.keepMap(s.ctx) })
	s.watcher.Go(func() { s.watchUplink(s.ctx) })
	return s, nil
}

func (s *instance) close() {
	s.stopCAProbe()
	s.cancel()
	s.watcher.Wait()
	if err := s.server.Close(); err != nil {
		slog.Warn("closing the device", "error", err)
	}
}

// watch follows the backend's notifications until the context ends.
func (s *instance) watch(ctx context.Context) {
	const mask = ipn.NotifyInitialState | ipn.NotifyPeerPatches | ipn.NotifyNoNetMap | ipn.NotifyPeerWireGuardState
	// The backend ends a watch that falls behind.
	for ctx.Err() == nil {
		s.server.WatchNotifications(ctx, mask, nil, func(note *ipn.Notify) bool {
			s.notice(note)
			if note.State != nil && *note.State == ipn.Running {
				s.watcher.Go(func() { s.announce(ctx) })
			}
			return true
		})
	}
}

func (s *instance) notice(note *ipn.Notify) {
	switch {
	case note.BrowseToURL != nil:
		s.registration.edit(func(a *attempt) { a.loginDemanded = true })
	case note.LoginFinished != nil, note.SelfChange != nil && s.liveMap() != nil:
		s.registration.edit(func(a *attempt) { *a = attempt{} })
	}
	changed := note.State != nil || note.Prefs != nil || note.SelfChange != nil ||
		len(note.PeersChanged)+len(note.PeersRemoved)+len(note.UserProfiles) > 0
	s.cached.notice(note, changed, s.liveMap() != nil)
	s.directory.notice(s.server, note)
	if changed || s.concernsExitNode(note.PeerChangedPatch) {
		s.node.opts.OnTailnet()
	}
	if note.State != nil || len(note.PeerChangedPatch)+len(note.PeerState) == 0 {
		s.node.poke()
	}
}

// concernsExitNode reports whether the exit node in use has gone offline or come back.
func (s *instance) concernsExitNode(patches []*tailcfg.PeerChange) bool {
	exit := *s.node.exitNode.Load()
	return exit != "" && slices.ContainsFunc(patches, func(patch *tailcfg.PeerChange) bool {
		peer, known := s.server.PeerByID(patch.NodeID)
		return patch.Online != nil && known && peer.StableID() == exit
	})
}

// liveMap gives the network map without its peers, or nil unless the control plane has sent it to this instance.
func (s *instance) liveMap() *netmap.NetworkMap {
	if nm := s.server.NetMapNoPeers(); nm != nil && !nm.Cached {
		return nm
	}
	return nil
}

// rejection reports whether the control plane has turned this login down, and
// why. An error can count against an auth key, but never against an identity.
func (s *instance) rejection(hasIdentity bool) (reason string, rejected bool) {
	if nm := s.liveMap(); nm != nil {
		expiry := nm.SelfKeyExpiry()
		return "the device's key has expired", !expiry.IsZero() && expiry.Before(time.Now())
	}
	last := s.registration.latest()
	if last.loginDemanded {
		return "the control plane asks for an interactive login", true
	}
	return last.text, !hasIdentity && last.refusesKey(s.node.opts.Scale.Of(keyTimeout))
}

// halted reports whether the backend has stopped itself, which it does when
// the tailnet demands logs. It then no longer listens to the control plane.
func (s *instance) halted() bool { return !s.server.Prefs().WantRunning() }

// applyConfig sets the preferences that come from the config, and the exit node.
func (s *instance) applyConfig(config wire.Node) error {
	prefs, exit := s.server.Prefs(), *s.node.exitNode.Load()
	if prefs.Hostname() == config.Hostname && prefs.RouteAll() == config.AcceptRoutes && prefs.ExitNodeID() == exit && !prefs.CorpDNS() {
		return nil
	}
	_, err := s.server.EditPrefs(&ipn.MaskedPrefs{
		Prefs:         ipn.Prefs{Hostname: config.Hostname, RouteAll: config.AcceptRoutes, ExitNodeID: exit},
		ExitNodeIDSet: true,
		HostnameSet:   true,
		RouteAllSet:   true,
		CorpDNSSet:    true,
	})
	if err != nil {
		return fmt.Errorf("setting hostname and routing preferences: %w", err)
	}
	slog.Info("applied the device's config", "hostname", config.Hostname, "acceptRoutes", s.server.Prefs().RouteAll())
	return nil
}

func (s *instance) controlFailed(err error) {
	if s.registration.failed(err, s.config.authKey) {
		s.node.poke()
	}
}

// logf takes tsnet's log.
func (s *instance) logf(format string, args ...any) {
	if slog.Default().Enabled(context.Background(), slog.LevelDebug) {
		slog.Debug("tsnet", "line", withoutKey(strings.TrimSpace(fmt.Sprintf(format, args...)), s.config.authKey))
	}
}
