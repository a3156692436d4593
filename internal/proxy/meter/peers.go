package meter

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// peerMemory is how long an address still counts after its last
	// connection, so that a scrape sees peers whose connections are short.
	peerMemory = time.Minute
	leastSweep = 64
)

// peers is the tailnet addresses that have used an Exposure lately.
type peers struct {
	mu   sync.Mutex
	seen map[netip.Addr]peer
	// sweepAt is the size at which to forget old ones, in case nothing scrapes.
	sweepAt int
}

type peer struct {
	open int
	last time.Time
}

// add changes the number of an address's open connections.
func (p *peers) add(addr netip.Addr, delta int, now time.Time) {
	if !addr.IsValid() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.seen == nil {
		p.seen = map[netip.Addr]peer{}
	}
	p.seen[addr] = peer{open: p.seen[addr].open + delta, last: now}
	if len(p.seen) >= p.sweepAt {
		p.sweep(now)
	}
}

func (p *peers) recent(now time.Time) []netip.Addr {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sweep(now)
	return slices.Collect(maps.Keys(p.seen))
}

func (p *peers) sweep(now time.Time) {
	maps.DeleteFunc(p.seen, func(_ netip.Addr, one peer) bool { return one.open == 0 && now.Sub(one.last) > peerMemory })
	p.sweepAt = max(leastSweep, 2*len(p.seen))
}
