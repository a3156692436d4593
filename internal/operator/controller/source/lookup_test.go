package source

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/towline-k8s/towline/internal/fleet"
)

type fixedResolver struct {
	addrs []netip.Addr
	err   error
}

func (r fixedResolver) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return r.addrs, r.err
}

func TestANameIsFollowedAndOutlastsAFailureOfDNS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := []netip.Addr{netip.MustParseAddr("192.0.2.1")}, []netip.Addr{netip.MustParseAddr("192.0.2.2")}
		c := &cachedCluster{ctx: t.Context(), shared: &shared{listed: cache.NewExpiring(), fleets: &fleet.Manager{}}}
		for i, step := range []struct {
			dns  fixedResolver
			want []netip.Addr
		}{
			{fixedResolver{addrs: first}, first},
			{fixedResolver{err: &net.DNSError{IsTimeout: true}}, first},
			{fixedResolver{addrs: second}, second},
			{fixedResolver{err: &net.DNSError{IsNotFound: true}}, nil},
		} {
			c.resolver = step.dns
			c.LookUp("db.example")
			synctest.Wait()
			if got, _ := c.LookUp("db.example"); !slices.Equal(got, step.want) || !c.unwatched {
				t.Errorf("step %d: got %v, want %v", i, got, step.want)
			}
			time.Sleep(c.fleets.Poll())
		}
	})
}
