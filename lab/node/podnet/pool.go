package podnet

import (
	"fmt"
	"net/netip"
)

// pool hands out a range's addresses in rotation. A released address comes back only after all the
// others, so stale endpoints and connection tracking entries never reach a new Pod.
type pool struct {
	prefix netip.Prefix
	last   netip.Addr
	used   map[netip.Addr]bool
}

func newPool(prefix netip.Prefix) *pool {
	p := &pool{prefix: prefix.Masked(), used: map[netip.Addr]bool{}}
	p.last = p.first()
	return p
}

// first is never handed out: by convention it is the gateway's.
func (p *pool) first() netip.Addr { return p.prefix.Addr().Next() }

func (p *pool) take() (netip.Addr, error) {
	for range len(p.used) + 2 {
		p.last = p.last.Next()
		if !p.prefix.Contains(p.last.Next()) { // the broadcast address, or past the end
			p.last = p.first()
			continue
		}
		if !p.used[p.last] {
			p.used[p.last] = true
			return p.last, nil
		}
	}
	return netip.Addr{}, fmt.Errorf("no free address in the Pod CIDR %s", p.prefix)
}

func (p *pool) release(addr netip.Addr) { delete(p.used, addr) }
