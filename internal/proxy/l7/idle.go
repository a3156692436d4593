package l7

import (
	"slices"
	"sync"
	"time"
)

// sweepPeriod is how long a connection may stay open once it is too old to use.
const sweepPeriod = time.Second

// idleConns has a fetcher's connections between two requests.
type idleConns struct {
	mu sync.Mutex
	// byAddress has the oldest first.
	byAddress map[string][]*backendConn
	// sweeper is nil while there is nothing to sweep.
	sweeper *time.Timer
	closed  bool
}

func (c *backendConn) expired() bool { return time.Since(c.idleSince) >= backendIdleTimeout }

// take gives the connection that was used last, so that spare ones expire, or nil.
func (p *idleConns) take(address string) *backendConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.byAddress[address]
	last := len(conns) - 1
	if last < 0 || conns[last].expired() {
		return nil
	}
	c := conns[last]
	p.byAddress[address] = slices.Delete(conns, last, last+1)
	return c
}

func (p *idleConns) put(c *backendConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.byAddress[c.address]
	if p.closed || len(conns) >= maxIdlePerAddress {
		c.close()
		return
	}
	if p.sweeper == nil {
		p.byAddress, p.sweeper = map[string][]*backendConn{}, time.AfterFunc(sweepPeriod, p.sweep)
	}
	c.used, c.idleSince = true, time.Now()
	p.byAddress[c.address] = append(conns, c)
}

func (p *idleConns) sweep() {
	for _, c := range p.takeUnwanted() {
		c.close()
	}
}

func (p *idleConns) takeUnwanted() (unwanted []*backendConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for address, conns := range p.byAddress {
		kept := slices.IndexFunc(conns, func(c *backendConn) bool { return !p.closed && !c.expired() })
		if kept < 0 {
			unwanted = append(unwanted, conns...)
			delete(p.byAddress, address)
			continue
		}
		unwanted = append(unwanted, conns[:kept]...)
		p.byAddress[address] = slices.Delete(conns, 0, kept)
	}
	if len(p.byAddress) > 0 {
		p.sweeper.Reset(sweepPeriod)
	} else if p.sweeper != nil {
		p.sweeper.Stop()
		p.byAddress, p.sweeper = nil, nil
	}
	return unwanted
}

// close closes the connections that are idle, and those that become so.
func (p *idleConns) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.sweep()
}
