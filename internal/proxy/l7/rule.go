package l7

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/proxy/access"
	"github.com/towline-k8s/towline/internal/proxy/pick"
)

// rule is some requests and what is done with them.
type rule struct {
	conditions
	guard   access.Guard
	targets pick.Weighted[*target]
	timeout time.Duration
	demands *demands
	// namesHosts is false for one that takes every host.
	namesHosts bool
	// retry and sessions may be nil.
	retry    *retry
	sessions *sessions
	// position is where the spec has it.
	position wire.RulePosition
	// refused is true for a rule that only keeps its requests from a wider one.
	refused bool
}

// target is one way to answer. A rule yields nil for a share that has none.
type target struct {
	// backend is nil where filters redirect.
	backend *backend
	// filters are the rule's and then the target's own, or nil for none.
	filters *filters
}

// compileRule gives nil for a rule that is left out. One that cannot be matched
// as written but has an access rule stays, wider than written and answering
// 500, so that its requests do not fall to a rule that is open.
func (c compiler) compileRule(in towlinev1.Rule) *rule {
	r := &rule{guard: c.compileGuard(in.Name, in.Guard), timeout: shortest(in.Timeout, in.BackendTimeout)}
	r.demands, r.namesHosts = c.compileDemands(in.Name, in.RequestGuard), len(in.Hosts) > 0
	var err error
	if r.conditions, err = newConditions(in); err != nil {
		if c.note(in.Name, err); !in.Protects() {
			return nil
		}
		r.refused = true
		return r
	}
	if r.sessions = newSessions(in.Session); in.Retry != nil {
		r.timeout, r.retry = shortest(in.Timeout), &retry{*in.Retry, shortest(in.BackendTimeout)}
	}
	targets := in.Targets
	if in.Filters.Redirect != nil {
		targets = []towlinev1.Target{{Weight: 1}}
	}
	r.refused = len(targets) == 0
	for _, spec := range targets {
		t, err := c.compileTarget(in.Filters, spec)
		if err != nil {
			c.note(in.Name, err)
		}
		r.targets.Add(t, spec.Weight)
		r.sessions.add(t, spec.Backend)
	}
	return r
}

func (c compiler) compileTarget(shared towlinev1.Filters, in towlinev1.Target) (*target, error) {
	if in.Invalid {
		return nil, nil
	}
	f, err := c.compileFilters(shared, in.Filters)
	if err != nil {
		return nil, err
	}
	if f != nil && f.redirect != nil {
		return &target{filters: f}, nil
	}
	b, err := c.compileBackend(in.Backend)
	if err != nil {
		return nil, err
	}
	return &target{backend: b, filters: f}, nil
}

// shortest gives the lowest bound, or zero for none. Without retries a request
// is sent to one backend once, so one bound does for both of a rule's.
func shortest(bounds ...*metav1.Duration) time.Duration {
	var set []time.Duration
	for _, bound := range bounds {
		if bound != nil && bound.Duration > 0 {
			set = append(set, bound.Duration)
		}
	}
	if len(set) == 0 {
		return 0
	}
	return slices.Min(set)
}
