package certs

import (
	"slices"
	"time"
)

// load reads each of a site's places that has changed. It runs again at the
// next expiry too, so that the change of State is announced.
func (m *Manager) load(s *site) time.Time {
	var slots []*slot
	m.locked(func() { slots = slices.Clone(s.slots) })
	var next time.Time
	for _, sl := range slots {
		next = earliest(next, m.loadSlot(s, sl))
	}
	m.orders.Add(s.name)
	m.locked(func() { next = earliest(next, s.expiry(time.Now())) })
	return next
}

// loadSlot reads a stale slot, and gives the time to retry if that fails.
func (m *Manager) loadSlot(s *site, sl *slot) time.Time {
	var stale bool
	var version int
	m.locked(func() { stale, version = sl.stale, sl.version })
	if !stale {
		return time.Time{}
	}
	found, err := m.store.read(m.ctx, sl.place)

	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case err != nil:
		m.opts.Log.V(1).Info("Certificate not loaded", "site", s.name, "cause", err)
		return sl.reads.add(err, m.opts.Scale)
	case sl.version != version:
		return time.Now()
	default:
		sl.hold(found)
		return time.Time{}
	}
}
