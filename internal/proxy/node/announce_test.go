package node

import (
	"net/netip"
	"testing"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/netmap"
)

func TestWhenADeviceIsAnnounced(t *testing.T) {
	at := func(home int, endpoints ...netip.AddrPort) *netmap.NetworkMap {
		return &netmap.NetworkMap{SelfNode: (&tailcfg.Node{HomeDERP: home, Endpoints: endpoints}).View()}
	}
	const chosen, other = 1, 2
	first := at(chosen)
	for name, tt := range map[string]struct {
		guessed bool
		// The last of the maps, which come a second apart, announces it.
		maps []*netmap.NetworkMap
		home int
	}{
		"with its home relay":            {false, []*netmap.NetworkMap{at(0), at(0), at(chosen)}, chosen},
		"at once after a restart":        {false, []*netmap.NetworkMap{at(other)}, other},
		"after a timeout":                {false, []*netmap.NetworkMap{at(0), at(0), at(0), at(0), at(0), at(0)}, 0},
		"in the batch after a guess":     {true, []*netmap.NetworkMap{first, first, at(chosen)}, chosen},
		"when its first map was missed":  {true, []*netmap.NetworkMap{at(chosen, netip.MustParseAddrPort("192.0.2.1:1"))}, chosen},
		"once a wrong guess is replaced": {true, []*netmap.NetworkMap{at(other), at(other), at(chosen)}, chosen},
	} {
		a, start := announcement{guessed: tt.guessed}, time.Now()
		for i, nm := range tt.maps {
			if got := a.made(nm, chosen, start.Add(time.Duration(i)*time.Second), func() {}); got != (i == len(tt.maps)-1) {
				t.Errorf("%s: map %d gives %t", name, i, got)
			}
		}
		if !a.made(at(0), chosen, start, nil) || a.home != tt.home {
			t.Errorf("%s: it ends as %+v", name, a)
		}
	}
}
