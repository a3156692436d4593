package serve

import (
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/proxy/access"
)

const (
	// refusalPeriod is how long after a refusal the peers are looked through, and then how often.
	refusalPeriod = 15 * time.Second
	// refusalMemory ends that once nobody calls. A rule may be for devices that come and go, such as CI runners.
	refusalMemory = 5 * time.Minute
)

var problemNobodyAdmitted = &towlinev1.Problem{Reason: reason.NobodyAdmitted,
	Message: "callers are refused, and no device that the tailnet's policy lets reach the proxy passes the access rule: " +
		"check the users and tags in towline.dev/allow, and that the policy grants its capabilities"}

// refusals finds the access rules that are well formed and yet admit nobody, as with a misspelt tag.
// A refusal is only the occasion to look: the verdict is from the network map, so no caller decides it.
type refusals struct {
	// later has an Exposure revisited.
	later func(exposure string, delay time.Duration)
	all   sync.Map // Exposure name to *refused
}

type refused struct {
	mu   sync.Mutex
	last time.Time

	// The rest is the reconciler's, once it is stored.
	due    time.Time
	nobody bool
	// ways are those that the verdict is about.
	ways []way
}

// way is the guards that a caller must pass on one way to a backend.
type way [2]towlinev1.Guard

// note takes a caller whom a guard has refused.
func (r *refusals) note(exposure string) {
	now := time.Now()
	found, known := r.all.LoadOrStore(exposure, &refused{last: now, due: now.Add(refusalPeriod)})
	if !known {
		r.later(exposure, refusalPeriod)
	}
	state := found.(*refused)
	state.mu.Lock()
	defer state.mu.Unlock()
	state.last = now
}

func (r *refusals) forget(exposure string) { r.all.Delete(exposure) }

// problem is nil unless callers are refused and no peer would be admitted.
func (r *refusals) problem(e *towlinev1.Exposure, peers func(*towlinev1.Exposure) []access.Caller) *towlinev1.Problem {
	found, known := r.all.Load(e.Name)
	if !known {
		return nil
	}
	state, ways := found.(*refused), waysOf(e.Spec)
	state.mu.Lock()
	quiet := time.Since(state.last) > refusalMemory
	state.mu.Unlock()
	if quiet || state.nobody && !reflect.DeepEqual(ways, state.ways) {
		r.forget(e.Name)
		return nil
	}
	if time.Until(state.due) <= 0 {
		if len(ways) == 0 || admitsAny(ways, peers(e)) {
			r.forget(e.Name)
			return nil
		}
		state.due, state.nobody, state.ways = time.Now().Add(refusalPeriod), true, ways
	}
	if r.later(e.Name, time.Until(state.due)); state.nobody {
		return problemNobodyAdmitted
	}
	return nil
}

// waysOf gives none if a way is open to callers that need not be peers. It leaves out those that the operator has closed, and says why.
func waysOf(spec towlinev1.ExposureSpec) (ways []way) {
	var all []way
	if spec.Forward != nil {
		all = append(all, way{spec.Forward.Guard})
	} else if spec.HTTP != nil {
		for _, listener := range spec.HTTP.Listeners() {
			for _, rule := range listener.Rules {
				if rule.Filters.Redirect == nil {
					all = append(all, way{listener.Guard, rule.Guard})
				}
			}
		}
	}
	byIdentity := func(g towlinev1.Guard) bool { return g.Access != nil && len(g.Access.Ranges) == 0 }
	closed := func(g towlinev1.Guard) bool {
		return byIdentity(g) && len(g.Access.Users)+len(g.Access.Tags)+len(g.Access.Capabilities) == 0
	}
	for _, w := range all {
		switch {
		case !slices.ContainsFunc(w[:], byIdentity):
			return nil
		case !slices.ContainsFunc(w[:], closed) && !slices.ContainsFunc(ways, func(known way) bool { return reflect.DeepEqual(known, w) }):
			ways = append(ways, w)
		}
	}
	return ways
}

func admitsAny(ways []way, callers []access.Caller) bool {
	return slices.ContainsFunc(ways, func(w way) bool {
		outer, _ := access.Compile("", w[0]) // The handler reports a faulty range.
		inner, _ := access.Compile("", w[1])
		return slices.ContainsFunc(callers, func(c access.Caller) bool { return outer.Admits(c) && inner.Admits(c) })
	})
}

// peersOf gives every peer as a caller of an Exposure.
func (d *Device) peersOf(e *towlinev1.Exposure) (peers []access.Caller) {
	c := newCallers(d, e)
	c.followAddress(e)
	for _, addr := range d.node.PeerAddresses() {
		peers = append(peers, c.caller(netip.AddrPortFrom(addr, 0)))
	}
	return peers
}
