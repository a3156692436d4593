package egress

import (
	"net/netip"
	"time"

	"github.com/towline-k8s/towline/internal/proxy/conntrack"
)

// conntrackFresh is how long an answer about a UDP client is trusted. The
// kernel keeps a quiet flow for much longer, so the client cannot have turned
// to another port under the same translation in that time.
const conntrackFresh = 2 * time.Second

// original gives the destination of the flow from source that c caught. The
// catcher's socket knows the flow only as its replies are addressed.
func (c catcher) original(tracker *conntrack.Table, source netip.AddrPort) (netip.AddrPort, error) {
	entry, err := tracker.Find(conntrack.Tuple{Protocol: c.protocol, Source: c.local, Destination: source})
	return entry.Original.Destination, err
}

// cached is original for the one goroutine that reads c's datagrams.
func (c catcher) cached(tracker *conntrack.Table) func(netip.AddrPort) (netip.AddrPort, bool) {
	known := map[netip.AddrPort]netip.AddrPort{}
	since := time.Now()
	return func(source netip.AddrPort) (netip.AddrPort, bool) {
		if time.Since(since) > conntrackFresh {
			clear(known)
			since = time.Now()
		}
		if destination, ok := known[source]; ok {
			return destination, true
		}
		destination, err := c.original(tracker, source)
		if err == nil {
			known[source] = destination
		}
		return destination, err == nil
	}
}
