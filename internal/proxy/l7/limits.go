package l7

import (
	"net/netip"
	"time"
)

// Limits on open connections. One that is over a limit is closed before anything is read from it.
const (
	// MaxConnections bounds those of a Proxy, and MaxSiteConnections those of one Site.
	MaxConnections     = 32768
	MaxSiteConnections = 16384
	// MaxFunnelConnections is how many a Site may have and still take one from
	// the internet, which so cannot shut out the tailnet.
	MaxFunnelConnections = 12288
	// MaxVisitorConnections is how many of those one public address may have, unless it may make more requests at once.
	MaxVisitorConnections = 512
	// ReservedConnections is how many a Site may have while other Sites fill the Proxy.
	ReservedConnections = 64
)

// refusalLogPause keeps a flood out of the log.
const refusalLogPause = time.Minute

// connLimits are the limits in force.
type connLimits struct{ proxy, site, funnel, reserved int }

var defaultLimits = connLimits{MaxConnections, MaxSiteConnections, MaxFunnelConnections, ReservedConnections}

// allow reports whether there is room for one more beside those that are open.
func (l connLimits) allow(origin Origin, ofSite, ofProxy int) bool {
	if origin == FromFunnel && ofSite >= l.funnel {
		return false
	}
	return ofSite < l.reserved || ofSite < l.site && ofProxy < l.proxy
}

// occupancy counts a Proxy's connections. It belongs to the Proxy's mu.
type occupancy struct {
	limits connLimits
	open   int
	logged time.Time
	// visitors counts the connections from the internet.
	visitors map[visitor]int
}

// visitor is a public address at a Site. The zero value stands for all other callers, and is not counted.
type visitor struct {
	site    *Site
	address netip.Addr
}

func (c *conn) visitor() visitor {
	if c.arrival.Origin != FromFunnel {
		return visitor{}
	}
	return visitor{c.site, (&Caller{Origin: FromFunnel, Source: c.arrival.Source}).counted()}
}

func (o *occupancy) count(c *conn, change int) {
	o.open += change
	if v := c.visitor(); v.site != nil {
		if o.visitors[v] += change; o.visitors[v] == 0 {
			delete(o.visitors, v)
		}
	}
}

// track notes a connection, unless there is no room for it.
func (p *Proxy) track(c *conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	ofSite := len(p.conns[c.site])
	greedy := p.occupancy.visitors[c.visitor()] >= max(MaxVisitorConnections, int(c.site.table.Load().funnelRate.Requests))
	if greedy || !p.occupancy.limits.allow(c.arrival.Origin, ofSite, p.occupancy.open) {
		if time.Since(p.occupancy.logged) >= refusalLogPause {
			p.occupancy.logged = time.Now()
			p.log.Info("Refusing connections, as too many are open: add replicas, or find the client",
				"site", c.site.name, "source", c.arrival.Source, "openOnSite", ofSite, "openOnProxy", p.occupancy.open)
		}
		return false
	}
	if ofSite == 0 {
		p.conns[c.site] = map[*conn]struct{}{}
	}
	p.conns[c.site][c] = struct{}{}
	p.occupancy.count(c, 1)
	return true
}

func (p *Proxy) forget(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, tracked := p.conns[c.site][c]; !tracked {
		return
	}
	p.occupancy.count(c, -1)
	delete(p.conns[c.site], c)
	if len(p.conns[c.site]) == 0 {
		delete(p.conns, c.site)
	}
}
