package node

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnstate"
	"tailscale.com/tailcfg"
	"tailscale.com/types/netmap"
	"tailscale.com/types/views"
	"tailscale.com/util/set"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/proxy/mapcache"
	"github.com/towline-k8s/towline/internal/proxy/tsinternal"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// freshMap is the age up to which a cached map is used at once after a crash. A new Pod is better off with a new key for path discovery.
	freshMap = 30 * time.Second
	// controlPatience is how long the control plane has to answer before an older map is used, and status says so.
	controlPatience = 3 * time.Second
	// savePeriod is how far the cache may lag behind the policy. A new contact is saved sooner, but savePause after the last.
	savePeriod = 5 * time.Second
	savePause  = 500 * time.Millisecond
	// refreshPeriod is how far it may lag behind peers' endpoints, which change often and open nothing.
	refreshPeriod = time.Minute
	// greetPeriod is under the 45 s for which a peer keeps an endpoint that the control plane has not named.
	greetPeriod = 30 * time.Second
)

// cachedMap is an instance's side of the mapcache.
type cachedMap struct {
	wake chan struct{}

	// pending is the Entry that the instance started with, until it has a map. It and greetingDue are Run's alone.
	pending *mapcache.Entry
	// greetingDue is true from a resumption until the device runs.
	greetingDue bool

	// saved, with filter, is the last save. They are keepMap's alone.
	saved  time.Time
	filter *tsinternal.Filter

	mu sync.Mutex
	// heard is when the control plane was last connected, and met when the last contact was added.
	heard, met time.Time
	contacts   set.Set[tailcfg.StableNodeID]
	// changed is true if the device, its peers or its contacts have changed since the last save.
	changed bool
	// live is true once the control plane has sent a map.
	live bool
}

// newCachedMap continues from an Entry, which may be nil.
func newCachedMap(from *mapcache.Entry) *cachedMap {
	c := &cachedMap{pending: from, wake: make(chan struct{}, 1), contacts: set.Set[tailcfg.StableNodeID]{}}
	if from != nil {
		c.heard = from.Heard
		c.contacts.AddSet(from.Contacts)
	}
	return c
}

// notice takes each notification of the backend.
func (c *cachedMap) notice(note *ipn.Notify, tailnetChanged, live bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	urgent := live && !c.live || note.State != nil && c.heard.IsZero() // What is saved is superseded, or is nothing.
	c.live = live
	for id, peer := range note.PeerState {
		if peer.PeerWireGuardState == ipn.PeerWireGuardStateEstablished && !c.contacts.Contains(id) {
			c.contacts.Add(id)
			urgent, c.met = true, time.Now()
		}
	}
	c.changed = c.changed || urgent || tailnetChanged
	if urgent {
		raise(c.wake)
	}
}

func (c *cachedMap) lastHeard() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.heard
}

// resume puts the cached map into effect, once that is due.
func (s *instance) resume() {
	from := s.cached.pending
	if from == nil {
		return
	}
	if s.server.NetMapNoPeers() == nil {
		fresh := !from.HandedOver && time.Since(from.Heard) < s.node.opts.Scale.Of(freshMap)
		if !fresh && time.Since(s.started) < controlPatience || !s.node.opts.MayResume() {
			return
		}
		if s.mayGoBy(&from.Map) && s.server.Resume(from.Map, from.Presence) {
			s.cached.greetingDue = true
			slog.Info("using the cached network map until the control plane answers", "age", time.Since(from.Heard).Round(time.Second).String())
		}
	}
	s.cached.pending = nil
}

// mayGoBy reports whether the device could serve from a map without the control plane.
func (s *instance) mayGoBy(nm *netmap.NetworkMap) bool {
	return mapcache.Allowed(nm, s.cached.lastHeard()) && !s.server.LoginDemanded() && !s.halted()
}

// outlivedCache reports whether the instance serves from a cached map, and must not any longer.
func (s *instance) outlivedCache() bool {
	nm := s.server.NetMapNoPeers()
	return nm != nil && nm.Cached && !s.mayGoBy(nm)
}

// cacheNotice is nil unless the control plane has left the instance to its cached map.
func (s *instance) cacheNotice(nm *netmap.NetworkMap) *towlinev1.Problem {
	if !nm.Cached || time.Since(s.started) < controlPatience {
		return nil
	}
	heard := s.cached.lastHeard().UTC()
	notice := &towlinev1.Problem{Reason: reason.CachedNetworkMap, Severity: towlinev1.Notice, Message: fmt.Sprintf(
		"the proxy has not been logged in to the control plane since it restarted, so it serves the peers that it knew "+
			"by the policy of %s, and stops at %s: check the control plane, and that the Pod can reach it",
		heard.Format(time.RFC3339), heard.Add(mapcache.MaxAge).Format(time.RFC3339))}
	if said := s.registration.latest().text; said != "" {
		notice.Message += "; it says: " + said
	}
	return notice
}

// keepMap has the cache follow the instance until the context ends.
func (s *instance) keepMap(ctx context.Context) {
	defer s.saveMap(true)
	defer time.AfterFunc(controlPatience, s.node.poke).Stop()
	ticker := time.NewTicker(s.node.opts.Scale.Of(savePeriod))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-s.cached.wake:
		}
		s.saveMap(false)
		if s.liveMap() == nil {
			s.node.poke() // Time alone can start or end the use of a cached map.
		}
		_ = wait.Sleep(ctx, s.node.opts.Scale.Of(savePause)) // The select sees to the context.
	}
}

// saveMap writes only what is due, unless it is the last.
func (s *instance) saveMap(last bool) {
	c, cache, nm := s.cached, s.node.cache, s.server.NetMapNoPeers()
	if nm == nil {
		if s.server.LoginDemanded() {
			cache.Discard()
		}
		return
	}
	if !nm.Cached {
		cache.EndHandover()
	}
	connected, inForce := !nm.Cached && s.server.Connected(), s.server.Filter()
	c.mu.Lock()
	if connected {
		c.heard = time.Now()
	}
	// The direct path to a new contact is found after its first packets.
	due := last || c.changed || inForce != c.filter || time.Since(c.saved) >= refreshPeriod || time.Since(c.met) < 2*savePeriod
	c.changed = false
	c.mu.Unlock()

	switch {
	case !s.mayGoBy(nm):
		cache.Discard()
		c.filter = nil
		return
	case due:
		cache.Save(s.entry())
		c.saved, c.filter = time.Now(), inForce
	}
	if connected {
		cache.Confirm(c.lastHeard())
	}
}

// entry also forgets the contacts that have left the tailnet.
func (s *instance) entry() mapcache.Entry {
	e := mapcache.Entry{Presence: s.server.Presence(), Contacts: set.Set[tailcfg.StableNodeID]{}}
	paths := s.server.PeerPaths()
	s.cached.mu.Lock()
	defer s.cached.mu.Unlock()
	if nm := s.server.NetMapWithPeers(); nm != nil {
		e.Map = *nm // Its list of peers is a copy.
	}
	for i, peer := range e.Map.Peers {
		if s.cached.contacts.Contains(peer.StableID()) {
			e.Contacts.Add(peer.StableID())
			e.Map.Peers[i] = withEndpoint(peer, paths[peer.Key()])
		}
	}
	e.Heard, s.cached.contacts = s.cached.heard, e.Contacts.Clone()
	return e
}

// withEndpoint adds the address at which a peer is reached, which behind a NAT the control plane may not know.
func withEndpoint(peer tailcfg.NodeView, path *ipnstate.PeerStatus) tailcfg.NodeView {
	if path == nil {
		return peer
	}
	direct, err := netip.ParseAddrPort(path.CurAddr)
	if err != nil || views.SliceContains(peer.Endpoints(), direct) {
		return peer
	}
	node := peer.AsStruct()
	node.Endpoints = append(node.Endpoints, direct)
	return node.View()
}

// greet tells the last run's contacts that the device is back, once it runs. They have
// no other way to know, as it has kept its key for path discovery, and may have another address.
func (s *instance) greet() {
	if !s.cached.greetingDue || s.server.State() != ipn.Running {
		return
	}
	s.cached.greetingDue = false
	s.watcher.Go(func() {
		for {
			var greetings sync.WaitGroup
			e := s.entry()
			for _, peer := range e.Map.Peers {
				if e.Contacts.Contains(peer.StableID()) {
					greetings.Go(func() { s.server.Greet(s.ctx, peer) })
				}
			}
			greetings.Wait()
			if wait.Sleep(s.ctx, greetPeriod) != nil || s.server.Connected() {
				return
			}
		}
	})
}
