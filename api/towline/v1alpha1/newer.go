package v1alpha1

import "slices"

// visitNewer calls a function with the place for the guard of each listener and
// rule that a proxy before version 4 would serve more widely than it is written.
func visitNewer(listeners []Listener, guard func(*string, *Guard)) {
	hasCORS := func(t Target) bool { return t.Filters.CORS != nil }
	for i := range listeners {
		l := &listeners[i]
		if l.isNewer() {
			guard(&l.GuardName, &l.Guard)
		}
		for j := range l.Rules {
			if rule := &l.Rules[j]; rule.isNewer() || rule.Filters.CORS != nil || slices.ContainsFunc(rule.Targets, hasCORS) {
				guard(&rule.GuardName, &rule.Guard)
			}
		}
	}
}

// isNewer reports whether the Guard has a field that proxies before version 4 ignore.
func (g Guard) isNewer() bool { return g.Clients != nil || g.Demands() || g.StatesIdentity() }

// hasNewerGuards reports whether some of a site is closed to proxies before version 4.
func (h *HTTP) hasNewerGuards() bool {
	site := h.site()
	found := len(site.NewerGuards) > 0
	visitNewer(site.Listeners, func(*string, *Guard) { found = true })
	return found
}

// CloseNewer does for listeners that hold their own guards what Site.NewerGuards does for a Site.
func CloseNewer(listeners []Listener) {
	visitNewer(listeners, func(_ *string, guard *Guard) { guard.Access = &Access{} })
}
