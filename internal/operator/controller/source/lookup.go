package source

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/towline-k8s/towline/internal/kube"
)

// lookupTimeout bounds a look-up, and the time in which a translation begins those that it waits for.
const lookupTimeout = 3 * time.Second

// dnsName is the key of a name's addresses in listed.
type dnsName string

// LookUp waits only for a name's first answer. Later ones are fetched in the background, for the next translation.
func (c *cachedCluster) LookUp(name string) ([]netip.Addr, bool) {
	c.unwatched = true
	stored, _ := c.listed.Get(dnsName(name))
	last, known := stored.(listing[netip.Addr])
	if c.firstLookUp.IsZero() {
		c.firstLookUp = time.Now()
	}
	if !known && time.Since(c.firstLookUp) < lookupTimeout {
		return c.resolve(c.ctx, name, nil), true
	}
	if time.Since(last.asked) >= c.fleets.Poll() {
		c.listed.Set(dnsName(name), listing[netip.Addr]{last.items, time.Now()}, kube.Reminder)
		go c.resolve(context.WithoutCancel(c.ctx), name, last.items)
	}
	return last.items, true
}

// resolve keeps the last addresses if DNS fails, which it may while the backend is up.
func (s *shared) resolve(ctx context.Context, name string, last []netip.Addr) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, err := s.resolver.LookupNetIP(ctx, "ip", name+".") // The cluster's DNS adds no search domain to an externalName either.
	if failure, ok := errors.AsType[*net.DNSError](err); err != nil && (!ok || !failure.IsNotFound) {
		found = last
	}
	s.listed.Set(dnsName(name), listing[netip.Addr]{found, time.Now()}, kube.Reminder)
	return found
}

// resolver is a *net.Resolver.
type resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}
