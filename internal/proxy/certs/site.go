package certs

import (
	"crypto/tls"
	"slices"
	"strings"
	"time"

	apiequality "k8s.io/apimachinery/pkg/api/equality"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// site is what a Manager knows of one Site. The Manager's lock guards it.
type site struct {
	name string
	spec Site
	// slots are the listed certificates in order, then the device's own.
	slots     []*slot
	issuance  issuance
	announced State
}

// slot is one place's certificate.
type slot struct {
	place place
	// own marks the device's own certificate.
	own bool
	// copyOf is the user's Secret that it holds, if any.
	copyOf *towlinev1.SecretRef
	// hash is the last one that the Exposure gave.
	hash string
	// stale is true until the place has been read for that hash.
	stale bool
	// version counts changes, so that a slow read cannot undo a later one.
	version int

	// cert is the last good certificate, and stored says that the place holds it.
	cert   *certificate
	stored bool
	// fault is what is wrong with the place's content.
	fault error
	// reads is the run of failed reads.
	reads failures
}

// update takes a new spec, and reports whether it differs.
func (s *site) update(spec Site, pod, stateSecret string) bool {
	if apiequality.Semantic.DeepEqual(s.spec, spec) {
		return false
	}
	spec.Certificates = slices.Clone(spec.Certificates)
	var slots []*slot
	var duty *slot
	var notBefore time.Time
	for _, listed := range spec.Certificates {
		sl := s.slotAt(tlsSecret(listed.Secret))
		sl.copyOf = listed.CopyOf
		sl.expect(listed.Hash)
		slots = append(slots, sl)
		if listed.Issuer != "" && listed.Issuer == pod && duty == nil {
			duty = sl
			if listed.NotBefore != nil {
				notBefore = listed.NotBefore.Time
			}
		}
	}
	if spec.Device && spec.FQDN != "" {
		duty = s.slotAt(inState(stateSecret, spec.FQDN))
		if !duty.own {
			duty.own, duty.stale = true, true
		}
		slots = append(slots, duty)
	}
	if spec.FQDN == "" {
		duty = nil
	}
	if spec.Retry != s.spec.Retry && spec.Retry != "" {
		s.issuance.waiveWaits()
	}
	if duty != s.issuance.slot || spec.FQDN != s.spec.FQDN {
		s.issuance.restart(duty)
	}
	s.spec, s.slots, s.issuance.notBefore = spec, slots, notBefore
	return true
}

// slotAt gives the site's slot for a place, or a new one.
func (s *site) slotAt(at place) *slot {
	for _, sl := range s.slots {
		if sl.place == at {
			return sl
		}
	}
	return &slot{place: at}
}

// expect notes the hash of what the place holds now.
func (sl *slot) expect(hash string) {
	if hash == sl.hash {
		return
	}
	sl.hash = hash
	if sl.stored && sl.cert.hash == hash {
		return // what this Pod has just written
	}
	sl.stale = true
	sl.version++
}

// hold takes what was found in the place, or written to it.
func (sl *slot) hold(found content) {
	sl.stale, sl.stored, sl.fault, sl.reads = false, found.cert != nil, found.fault, failures{}
	sl.version++
	if found.cert != nil {
		sl.cert = found.cert
	}
}

// current gives the certificate that the place is known to hold, or nil.
func (sl *slot) current() *certificate {
	if sl.stored {
		return sl.cert
	}
	return nil
}

// needed reports whether a slot matters: the device's own does not while a
// listed certificate covers its name, and neither does one that no client is shown.
func (s *site) needed(sl *slot) bool {
	if !sl.own {
		return s.useOf(sl) != towlinev1.ForBackends
	}
	return !slices.ContainsFunc(s.slots, func(other *slot) bool {
		return !other.own && s.useOf(other) == towlinev1.ForSite && other.cert.covers(s.spec.FQDN)
	})
}

func (s *site) useOf(sl *slot) towlinev1.SecretUse {
	if sl.copyOf == nil {
		return towlinev1.ForSite
	}
	return s.spec.Uses[*sl.copyOf]
}

// pick chooses the certificate for a handshake, from among some Secrets or from those of the whole site.
func (s *site) pick(hello *tls.ClientHelloInfo, among []towlinev1.SecretRef, now time.Time) *certificate {
	var best *certificate
	bestRank := -1
	for _, sl := range s.slots {
		offered := len(among) == 0 && s.useOf(sl) == towlinev1.ForSite || sl.copyOf != nil && slices.Contains(among, *sl.copyOf)
		if sl.cert == nil || !offered {
			continue
		}
		if rank := sl.rank(hello, now); rank > bestRank {
			best, bestRank = sl.cert, rank
		}
	}
	return best
}

// rank grades a slot's certificate for a handshake, by merits in order of
// weight. An expired one can still win, since it gives the client a clearer
// error than none.
func (sl *slot) rank(hello *tls.ClientHelloInfo, now time.Time) (rank int) {
	covers := sl.cert.covers(hello.ServerName)
	for _, merit := range []bool{
		covers,
		sl.cert.valid(now),
		covers && hello.SupportsCertificate(&sl.cert.Certificate) == nil,
		// A user's certificate for the very name beats a wildcard.
		!sl.own && slices.Contains(sl.cert.Leaf.DNSNames, strings.ToLower(hello.ServerName)),
	} {
		if rank *= 2; merit {
			rank++
		}
	}
	return rank
}

// expiry gives the earliest expiry among the valid certificates, or zero.
func (s *site) expiry(now time.Time) time.Time {
	var first time.Time
	for _, sl := range s.slots {
		if sl.cert.valid(now) && s.needed(sl) {
			first = earliest(first, sl.cert.Leaf.NotAfter)
		}
	}
	return first
}

func (s *site) state(now time.Time) State {
	state := State{Expiry: s.expiry(now), Problem: s.problem(now)}
	state.ReadingForBackends = slices.ContainsFunc(s.slots, func(sl *slot) bool {
		return s.useOf(sl) == towlinev1.ForBackends && sl.cert == nil && sl.stale && !sl.reads.lasting()
	})
	if next := s.issuance.heldUntil; next.After(now) {
		state.NextOrder = roundUp(next).UTC()
	}
	switch serving := !state.Expiry.IsZero(); {
	case serving && state.Problem != nil:
		state.Problem.Severity = towlinev1.Notice
	case !serving && state.Problem == nil:
		state.Problem = pending(s.spec.FQDN)
	}
	return state
}

// problem gives a copy of the first thing that is wrong, or nil.
func (s *site) problem(now time.Time) *towlinev1.Problem {
	if p := s.issuance.problem; p != nil {
		return new(*p)
	}
	for _, sl := range s.slots {
		if p := sl.problem(sl == s.issuance.slot, now); p != nil && s.needed(sl) {
			return p
		}
	}
	return nil
}

func (a State) equal(b State) bool {
	return a.Expiry.Equal(b.Expiry) && a.NextOrder.Equal(b.NextOrder) && a.ReadingForBackends == b.ReadingForBackends &&
		apiequality.Semantic.DeepEqual(a.Problem, b.Problem)
}
