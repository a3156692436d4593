package wide

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// callerPatience covers the time from a Pod's first connection until its kubelet has told its address.
	callerPatience = 5 * time.Second
	// maxWaiting and maxWaitingFromOne bound the connections that wait so.
	maxWaiting, maxWaitingFromOne = 4096, 256
)

// claim is one Egress's word on who has an address.
type claim struct {
	by *Egress
	// pod has the namespace too.
	pod string
}

// callers says which Pod has an address, and which Egresses serve it.
type callers struct {
	mu sync.Mutex
	// claims has the oldest Egress first. Its slices are replaced, never edited.
	claims map[netip.Addr][]claim
	// news is closed, and replaced, at each change.
	news       chan struct{}
	waiting    map[netip.Addr]int
	allWaiting int
}

func newCallers() *callers {
	return &callers{claims: map[netip.Addr][]claim{}, news: make(chan struct{}), waiting: map[netip.Addr]int{}}
}

// replace changes what an Egress claims, in one step.
func (c *callers) replace(by *Egress, old, now map[netip.Addr]string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for addr, pod := range old {
		if now[addr] == pod {
			continue
		}
		c.claims[addr] = slices.DeleteFunc(slices.Clone(c.claims[addr]), func(claim claim) bool { return claim.by == by })
		if len(c.claims[addr]) == 0 {
			delete(c.claims, addr)
		}
	}
	for addr, pod := range now {
		if old[addr] != pod {
			c.claims[addr] = slices.SortedFunc(slices.Values(append(slices.Clip(c.claims[addr]), claim{by, pod})), oldestFirst)
		}
	}
	close(c.news)
	c.news = make(chan struct{})
}

func oldestFirst(a, b claim) int {
	return cmp.Or(a.by.created.Compare(b.by.created), cmp.Compare(a.by.name, b.by.name))
}

// at gives nothing for an address that is said to be two Pods': it has passed on, and one list is behind.
func (c *callers) at(addr netip.Addr) (pod string, claims []claim) {
	c.mu.Lock()
	claims = c.claims[addr]
	c.mu.Unlock()
	if len(claims) == 0 || slices.ContainsFunc(claims, func(other claim) bool { return other.pod != claims[0].pod }) {
		return "", nil
	}
	return claims[0].pod, claims
}

// await waits until admitted, which it asks at each change, or until its patience ends.
func (c *callers) await(source netip.Addr, patience time.Duration, admitted func() bool) {
	if admitted() || !c.beginWait(source) {
		return
	}
	defer c.endWait(source)
	timeout := time.After(patience)
	for {
		c.mu.Lock()
		news := c.news
		c.mu.Unlock()
		if admitted() {
			return
		}
		select {
		case <-news:
		case <-timeout:
			return
		}
	}
}

func (c *callers) beginWait(source netip.Addr) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.allWaiting == maxWaiting || c.waiting[source] == maxWaitingFromOne {
		return false
	}
	c.allWaiting++
	c.waiting[source]++
	return true
}

func (c *callers) endWait(source netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.allWaiting--
	if c.waiting[source]--; c.waiting[source] == 0 {
		delete(c.waiting, source)
	}
}
