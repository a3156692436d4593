package certs

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// issuance is a site's work as an issuer.
type issuance struct {
	// slot is the certificate that this Pod issues, or nil.
	slot *slot
	// round changes when the slot, name or authority does. What a step learns
	// in an earlier round is dropped, except for an issued certificate.
	round  int
	cancel context.CancelFunc

	renewal renewal
	// unsaved is a certificate that was issued and is not yet in its Secret.
	unsaved *issued
	// calls is the run of failed calls to the API server.
	calls failures

	// order is used only by the one step that runs for the site.
	order *openOrder
	// setbacks counts the failed attempts since the last certificate. Waits that the authority asked for are left out.
	setbacks [setbacks]int
	// retryAt is zero until an attempt has failed.
	retryAt time.Time
	// notBefore is the Exposure's. Up to waived, it and a stored limit are void.
	notBefore, waived time.Time

	// What the last step was stopped by.
	ungranted bool
	heldUntil time.Time
	problem   *towlinev1.Problem
}

// restart cancels the step under way, and forgets all but a new certificate.
func (i *issuance) restart(duty *slot) {
	if i.cancel != nil {
		i.cancel()
	}
	*i = issuance{slot: duty, round: i.round + 1, unsaved: i.unsaved, notBefore: i.notBefore, waived: i.waived}
}

// waiveWaits voids the waits so far: one authority's refusals do not bind another, and a user may ask for a retry.
func (i *issuance) waiveWaits() {
	i.waived = slices.MaxFunc([]time.Time{i.notBefore, roundUp(i.retryAt)}, time.Time.Compare)
	i.retryAt, i.heldUntil, i.setbacks = time.Time{}, time.Time{}, [setbacks]int{}
}

// nextOrder gives the earliest time for an order, which may be past.
func (i *issuance) nextOrder() time.Time {
	if i.notBefore.After(i.waived) && i.notBefore.After(i.retryAt) {
		return i.notBefore
	}
	return i.retryAt
}

// step is one pass over a site's issuance, with what it needs copied out so
// that it holds no lock while it waits for the network.
type step struct {
	m         *Manager
	site      *site
	slot      *slot
	round     int
	fqdn      string
	authority *authority
	// stored is what the Secret is thought to hold. It may be nil.
	stored            *certificate
	renewal           renewal
	open              *openOrder
	nextOrder, waived time.Time
}

// issue orders a site's certificate if this Pod should, and gives the time to
// look again.
func (m *Manager) issue(s *site) time.Time {
	if retry := m.save(s); !retry.IsZero() {
		return retry
	}
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	st := m.begin(s, cancel)
	if st == nil {
		return time.Time{}
	}
	if next, good := st.keepUntil(ctx); good {
		st.note(func(i *issuance) {
			i.setbacks, i.retryAt, i.heldUntil, i.ungranted, i.problem = [setbacks]int{}, time.Time{}, time.Time{}, false, nil
		})
		return next
	}
	if next, blocked := st.blocked(); blocked {
		return next
	}
	if err := st.order(ctx); err != nil && ctx.Err() == nil {
		return st.failed(err)
	}
	// A new certificate is written at once, even if the site has gone meanwhile.
	if retry := m.save(s); !retry.IsZero() {
		return retry
	}
	return time.Now()
}

// begin gives the step for a site, or nil if it has nothing to issue now.
func (m *Manager) begin(s *site, cancel context.CancelFunc) *step {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := &s.issuance
	if i.slot == nil || !s.needed(i.slot) {
		i.restart(i.slot)
		return nil
	}
	// A certificate that is being loaded may make an order needless.
	if slices.ContainsFunc(s.slots, func(sl *slot) bool { return sl.stale && !sl.reads.lasting() }) {
		return nil
	}
	i.cancel, i.order = cancel, cmp.Or(i.order, &openOrder{})
	return &step{
		m: m, site: s, slot: i.slot, round: i.round, fqdn: s.spec.FQDN, authority: m.authority,
		stored: i.slot.current(), renewal: i.renewal, open: i.order, nextOrder: i.nextOrder(), waived: i.waived,
	}
}

// note changes the site's issuance, unless that has restarted since the step began.
func (st *step) note(change func(*issuance)) {
	st.m.locked(func() {
		if st.site.issuance.round == st.round {
			change(&st.site.issuance)
		}
	})
}

// blocked reports whether an order must wait, and until when.
func (st *step) blocked() (time.Time, bool) {
	if !st.authority.usable() {
		st.note(func(i *issuance) { i.problem = noAuthority(st.fqdn) })
		return time.Time{}, true
	}
	if st.nextOrder.After(time.Now()) {
		st.note(func(i *issuance) {
			if i.problem == nil || i.retryAt.IsZero() {
				i.problem = heldBack(st.fqdn, st.nextOrder)
			}
			i.heldUntil = st.nextOrder
		})
		return st.nextOrder, true
	}
	// Marked before asking, so that a grant in between still wakes the site.
	st.note(func(i *issuance) { i.ungranted = true })
	if !st.m.opts.Granted(st.fqdn) {
		st.note(func(i *issuance) { i.problem = notGranted(st.fqdn) })
		return time.Now().Add(st.m.opts.Scale.Of(grantPoll)), true
	}
	st.note(func(i *issuance) {
		i.ungranted = false
		// A failure stays on show during the next try, so that status does not flap.
		if i.retryAt.IsZero() && !i.calls.lasting() {
			i.problem = nil
		}
	})
	return time.Time{}, false
}

// order gets a new certificate, unless the Secret turns out to hold another
// than was thought. Either way the next step judges what is there.
func (st *step) order(ctx context.Context) error {
	found, err := st.m.store.read(ctx, st.slot.place)
	if err != nil {
		return err
	}
	if !found.cert.same(st.stored) {
		st.m.locked(func() { st.slot.hold(found) })
		return nil
	}
	limit := found.limit
	inForce := limit.Until.After(time.Now()) && limit.Until.After(st.waived)
	if inForce && limit.Name == st.fqdn && limit.Directory == st.authority.client.Directory {
		return &rateLimit{status: http.StatusTooManyRequests, detail: "an earlier order was refused", until: limit.Until}
	}
	st.m.announce(st.site)
	st.m.opts.Log.Info("Ordering certificate", "site", st.site.name, "name", st.fqdn)
	fresh, err := st.authority.order(ctx, st.fqdn, st.stored, st.open)
	if err != nil {
		st.rememberLimit(ctx, err)
		return err
	}
	st.m.opts.Log.Info("Certificate issued", "site", st.site.name, "name", st.fqdn, "expiry", fresh.cert.Leaf.NotAfter)
	fresh.slot = st.slot
	st.m.locked(func() {
		st.site.issuance.unsaved = fresh
		st.slot.hold(content{cert: fresh.cert})
	})
	st.note(func(i *issuance) {
		i.restart(i.slot)
		i.renewal = firstRenewal(fresh.cert, st.m.opts.Scale)
	})
	return nil
}

// rememberLimit stores the Retry-After for a device's own certificate, if it can.
func (st *step) rememberLimit(ctx context.Context, cause error) {
	limit, ok := errors.AsType[*rateLimit](cause)
	if !ok || limit.until.IsZero() || !st.slot.own {
		return
	}
	stored := storedLimit{Directory: st.authority.client.Directory, Name: st.fqdn, Until: limit.until}
	if err := st.m.store.writeLimit(ctx, st.slot.place, stored); err != nil {
		st.m.opts.Log.Error(err, "Rate limit not stored", "site", st.site.name)
	}
}

// failed records a failed step, and gives the time of the next.
func (st *step) failed(err error) (next time.Time) {
	var passing bool
	st.note(func(i *issuance) {
		if errors.As(err, new(apiError)) {
			// The authority has refused nothing, so there is no reason to spare it.
			if next = i.calls.add(err, st.m.opts.Scale); i.calls.lasting() {
				i.problem = unreadable(err)
			}
			// A new Secret is refused until its grant has arrived.
			passing = !i.calls.lasting()
			return
		}
		if limit, ok := errors.AsType[*rateLimit](err); ok && !limit.until.IsZero() {
			next = limit.until
		} else {
			cost := setbackOf(err)
			i.setbacks[cost]++
			next = time.Now().Add(st.m.opts.Scale.Of(cost.backoff(i.setbacks[cost])))
		}
		i.calls, i.retryAt, i.heldUntil, i.problem = failures{}, next, next, orderFailed(st.fqdn, err, next)
	})
	if !passing {
		st.m.opts.Log.Error(err, "Certificate not issued", "site", st.site.name, "name", st.fqdn)
	}
	return next
}

// save writes a site's unsaved certificate, and gives the time to retry if that
// fails. The certificate is served from memory meanwhile.
func (m *Manager) save(s *site) time.Time {
	var fresh *issued
	m.locked(func() { fresh = s.issuance.unsaved })
	if fresh == nil {
		return time.Time{}
	}
	// Not even Close cancels this: authorities allow few certificates a week.
	err := m.store.write(context.WithoutCancel(m.ctx), fresh.slot.place, fresh)

	m.mu.Lock()
	defer m.mu.Unlock()
	i := &s.issuance
	if err != nil && slices.Contains(s.slots, fresh.slot) {
		m.opts.Log.Error(err, "Certificate not stored", "site", s.name)
		retry := i.calls.add(err, m.opts.Scale)
		if i.calls.lasting() {
			i.problem = notStored(s.spec.FQDN, err)
		}
		return retry
	}
	fresh.slot.hold(content{cert: fresh.cert})
	i.unsaved, i.calls, i.problem = nil, failures{}, nil
	return time.Time{}
}

// saveAll gives unsaved certificates a last chance, and stops at the first
// failure rather than wait for an absent API server again and again.
func (m *Manager) saveAll() {
	var sites []*site
	m.locked(func() { sites = slices.Collect(maps.Values(m.sites)) })
	for _, s := range sites {
		if retry := m.save(s); !retry.IsZero() {
			return
		}
	}
}
