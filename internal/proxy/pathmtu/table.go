// Package pathmtu finds the largest packet that reaches each peer of the tailnet
// without WireGuard's datagram being fragmented or dropped on the way.
//
// As in RFC 8899, a peer starts at a size that any path carries, and gets the
// tailnet's full MTU once a probe of that size has been answered. So a
// connection does not stall where ICMP or fragments are filtered.
package pathmtu

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"tailscale.com/tailcfg"
)

const (
	// The pause between probes of a peer that has traffic doubles while they find nothing new. An idle peer gets none.
	shortestPause, longestPause = time.Second, 16 * time.Second
	// lifetime is how long a result is kept for an idle peer, as Linux keeps a path's MTU.
	lifetime = 10 * time.Minute
	// refusalPeriod is the least time between two looks at the kernel's routes for refused batches.
	refusalPeriod = 20 * time.Millisecond
)

// Tailnet is what a Table needs of its device.
type Tailnet interface {
	// Peer gives the peer that has or routes an address. It must not block.
	Peer(netip.Addr) (tailcfg.NodeView, bool)
	// Ping sends a peer a UDP payload of this size, or a small one for zero. It calls answered at most once, at any later time.
	Ping(peer tailcfg.NodeView, size int, answered func(Pong))
}

// Limit is the size of the largest IP packet for a peer.
type Limit struct {
	Size int
	// Probed is false while Size is only a safe guess.
	Probed bool
}

// Table has a Limit for each peer of one device. It is safe for concurrent use.
type Table struct {
	tailnet  Tailnet
	linkMTU  int
	routeMTU func(netip.AddrPort) int

	ctx     context.Context
	stop    context.CancelFunc
	probing sync.WaitGroup

	// recent saves a packet the look-up of its peer. An address's last byte is its index.
	recent           [256]atomic.Pointer[alias]
	sweeps, refusals rate.Sometimes

	mu    sync.Mutex
	paths map[tailcfg.NodeID]*path
}

// path is what is known of the way to one peer.
type path struct {
	limit atomic.Pointer[Limit]
	// due asks the next look-up to start a probe.
	due atomic.Bool
	// relayed says that the newest answer to a ping came through DERP.
	relayed atomic.Bool

	// The Table's lock guards these.
	route    Route
	probedAt time.Time
	pause    time.Duration
}

type alias struct {
	addr netip.Addr
	path *path
}

// NewTable returns a Table that must be closed.
func NewTable(tailnet Tailnet) *Table {
	t := &Table{tailnet: tailnet, linkMTU: linkMTU(), routeMTU: routeMTU, paths: map[tailcfg.NodeID]*path{}}
	t.sweeps.Interval, t.refusals.Interval = lifetime, refusalPeriod
	t.ctx, t.stop = context.WithCancel(context.Background())
	return t
}

// Close ends all probes.
func (t *Table) Close() {
	t.mu.Lock()
	t.stop()
	t.mu.Unlock()
	t.probing.Wait()
}

// Limit is cheap enough for each packet, and never waits for the probe that it may start.
func (t *Table) Limit(addr netip.Addr) Limit {
	if p := t.lookUp(addr); p != nil {
		return *p.limit.Load()
	}
	return t.guess()
}

// Relayed reports whether packets to an address are known to go through DERP. It costs what Limit does.
func (t *Table) Relayed(addr netip.Addr) bool {
	p := t.lookUp(addr)
	return p != nil && p.relayed.Load()
}

// lookUp gives nil for an address that no peer has or routes.
func (t *Table) lookUp(addr netip.Addr) *path {
	slot := &t.recent[addr.As16()[15]]
	if known := slot.Load(); known != nil && known.addr == addr && !known.path.due.Load() {
		return known.path
	}
	peer, ok := t.tailnet.Peer(addr)
	if !ok {
		return nil
	}
	p := t.pathTo(peer)
	slot.Store(&alias{addr, p})
	return p
}

func (t *Table) guess() Limit { return Limit{Size: Route{}.fit(min(t.linkMTU, baseMTU))} }

// pathTo starts a probe if one is due.
func (t *Table) pathTo(peer tailcfg.NodeView) *path {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweeps.Do(func() { maps.DeleteFunc(t.paths, func(_ tailcfg.NodeID, p *path) bool { return p.expired() }) })
	p := t.paths[peer.ID()]
	if p == nil || p.expired() {
		p = new(path)
		p.limit.Store(new(t.guess()))
		p.due.Store(true)
		t.paths[peer.ID()] = p
	}
	if t.ctx.Err() == nil && p.due.Swap(false) {
		t.probing.Go(func() { t.update(p, peer) })
	}
	return p
}

func (p *path) expired() bool { return p.due.Load() && time.Since(p.probedAt) > lifetime }

// update probes a path, and sets the time of its next probe. A peer that does not answer keeps its Limit.
func (t *Table) update(p *path, peer tailcfg.NodeView) {
	route, mtu, answered := t.probe(p, peer)
	t.mu.Lock()
	defer t.mu.Unlock()
	p.pause = min(max(2*p.pause, shortestPause), longestPause)
	if answered {
		if route != p.route || route.fit(mtu) != p.limit.Load().Size {
			p.pause = shortestPause
		}
		p.route, p.probedAt = route, time.Now()
		p.setMTU(mtu)
	}
	time.AfterFunc(p.pause, func() { p.due.Store(true) })
}

// Refused tells the Table that the kernel has found a datagram too large for its route to an endpoint.
func (t *Table) Refused(endpoint netip.AddrPort) {
	t.refusals.Do(func() {
		mtu := t.routeMTU(endpoint)
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, p := range t.paths {
			if p.route.Endpoint.Addr() == endpoint.Addr() && p.route.fit(mtu) < p.limit.Load().Size {
				p.setMTU(mtu)
			}
		}
	})
}

var logSmallMTU sync.Once

// setMTU needs the Table's lock.
func (p *path) setMTU(mtu int) {
	size := p.route.fit(mtu)
	p.limit.Store(&Limit{Size: size, Probed: true})
	if size < Full {
		logSmallMTU.Do(func() {
			slog.Info("the Pod's link or the path to a peer has a small MTU, so TCP uses smaller packets there", "mtu", mtu, "packetSize", size)
		})
	}
}
