package pick

import (
	"cmp"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

const (
	// restPeriod is how long an endpoint is passed over after a failed dial.
	// An operator that runs has taken a Pod that ended off the list by then.
	restPeriod = 10 * time.Second
	// retirement outlasts the use of a list that nobody keeps, so an endpoint that is listed after it is still the Service's.
	retirement = wire.OperatorAbsence
	// triesBeforeFallback bounds what one request loses to a list that is out of date.
	triesBeforeFallback = 2
)

// Endpoints balances requests over the addresses of one Service, and passes
// over those that cannot be dialled. It is safe for concurrent use.
//
// With a fallback, an endpoint that still fails after its rest is retired for a while:
// the list may be out of date, and the address may pass to an unrelated Pod. Its
// turns go to the fallback, which knows the Pods that replaced it.
type Endpoints struct {
	all      []endpoint
	fallback string
	affinity bool
	turn     atomic.Uint64
}

type endpoint struct {
	address string
	// hash is of the IP alone, so that a caller has one Pod for all of a Service's ports.
	hash uint64
	// outage is nil while the endpoint can be dialled.
	outage atomic.Pointer[outage]
}

type outage struct {
	since, restsUntil, retiredUntil time.Time
}

// NewEndpoints lets addresses take turns, or with affinity gives each caller one of them. fallback may be empty.
func NewEndpoints(addresses []netip.AddrPort, fallback string, affinity bool) *Endpoints {
	e := &Endpoints{all: make([]endpoint, len(addresses)), fallback: fallback, affinity: affinity}
	for i, address := range addresses {
		e.all[i].address, e.all[i].hash = address.String(), hashOf(address.Addr())
	}
	// Frequent edits must not favour the first address.
	e.turn.Store(uint64(rand.Uint32()))
	return e
}

// Has reports whether Try can give an address.
func (e *Endpoints) Has(address string) bool {
	for i := range e.all {
		if ep := &e.all[i]; ep.address == address {
			return !ep.retired()
		}
	}
	return address == e.fallback
}

// Try calls attempt with one address after another, until it reports that one
// could be dialled or none is left. last is true if no other would follow.
func (e *Endpoints) Try(caller netip.Addr, attempt func(address string, last bool) (dialled bool)) {
	e.TryFrom("", caller, attempt)
}

// TryFrom is Try, and begins with an address if that is listed and not passed over.
func (e *Endpoints) TryFrom(first string, caller netip.Addr, attempt func(address string, last bool) (dialled bool)) {
	var tried []*endpoint
	for len(tried) < len(e.all) && (e.fallback == "" || len(tried) < triesBeforeFallback) {
		ep := e.ready(first)
		if first = ""; ep == nil {
			ep = e.choose(caller, func(ep *endpoint) bool { return !slices.Contains(tried, ep) && !ep.resting() })
		}
		if ep == nil && e.fallback == "" {
			ep = e.choose(caller, func(ep *endpoint) bool { return !slices.Contains(tried, ep) })
		}
		if ep == nil || ep.retired() {
			break
		}
		before := ep.probe()
		if attempt(ep.address, e.fallback == "" && len(tried) == len(e.all)-1) {
			// A request that began before an outage says nothing about its end.
			if before != nil {
				ep.outage.Store(nil)
			}
			return
		}
		ep.fail(e.fallback != "")
		tried = append(tried, ep)
	}
	if e.fallback != "" {
		attempt(e.fallback, true)
	}
}

// ready gives the endpoint with an address, unless it is passed over.
func (e *Endpoints) ready(address string) *endpoint {
	for i := 0; address != "" && i < len(e.all); i++ {
		if ep := &e.all[i]; ep.address == address && !ep.resting() && !ep.retired() {
			return ep
		}
	}
	return nil
}

// choose gives the next of the endpoints that are usable, or nil.
func (e *Endpoints) choose(caller netip.Addr, usable func(*endpoint) bool) *endpoint {
	if e.affinity {
		return e.highestFor(caller, usable)
	}
	n := uint64(len(e.all))
	first := e.turn.Add(1)
	for skipped := range n {
		if ep := &e.all[(first+skipped)%n]; usable(ep) {
			// Otherwise this endpoint would also get the next turn.
			e.turn.Add(skipped)
			return ep
		}
	}
	return nil
}

// highestFor is rendezvous hashing. Every replica finds the same endpoint, and a
// change of the list moves only the callers of the endpoints that come or go.
func (e *Endpoints) highestFor(caller netip.Addr, usable func(*endpoint) bool) (best *endpoint) {
	var highest uint64
	key := hashOf(caller)
	for i := range e.all {
		ep := &e.all[i]
		if score := scoreOf(key, ep.hash); score >= highest && !ep.retired() && usable(ep) {
			best, highest = ep, score
		}
	}
	return best
}

// ByCaller gives addresses in the order in which a caller prefers them. The first is the one that Endpoints gives it.
func ByCaller(addresses []netip.AddrPort, caller netip.Addr) []netip.AddrPort {
	key, scores := hashOf(caller.Unmap()), make(map[netip.AddrPort]uint64, len(addresses))
	for _, address := range addresses {
		scores[address] = scoreOf(key, hashOf(address.Addr()))
	}
	return slices.SortedFunc(slices.Values(addresses), func(a, b netip.AddrPort) int { return cmp.Compare(scores[b], scores[a]) })
}

func scoreOf(caller, endpoint uint64) uint64 { return mix(caller ^ mix(endpoint)) }

func (ep *endpoint) resting() bool {
	o := ep.outage.Load()
	return o != nil && time.Now().Before(o.restsUntil)
}

func (ep *endpoint) retired() bool {
	o := ep.outage.Load()
	return o != nil && time.Now().Before(o.retiredUntil)
}

// probe gives the endpoint's outage, if any, and prolongs its rest so that only one request waits for the dial.
func (ep *endpoint) probe() *outage {
	o := ep.outage.Load()
	if o != nil {
		ep.outage.CompareAndSwap(o, &outage{since: o.since, restsUntil: time.Now().Add(restPeriod)})
	}
	return o
}

func (ep *endpoint) fail(mayRetire bool) {
	now := time.Now()
	switch o := ep.outage.Load(); {
	case o == nil:
		ep.outage.Store(&outage{since: now, restsUntil: now.Add(restPeriod)})
	case mayRetire && now.Sub(o.since) >= restPeriod:
		ep.outage.Store(&outage{since: o.since, retiredUntil: now.Add(retirement)})
	}
}

// hashOf is the same in every process, and must stay so between releases.
func hashOf(addr netip.Addr) uint64 {
	h := fnv.New64a()
	_, _ = io.WriteString(h, addr.String()) // A hash takes every write.
	return h.Sum64()
}

// mix is the finalizer of SplitMix64. FNV alone gives neighbouring addresses related hashes.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}
