package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// This file tells when an install has nothing left to do. It counts time in the
// operator's polls, which a busy machine slows down along with the operator's work.

// polls counts how often the operator has compared itself with the control plane.
// A poll lists the devices of each tag once, so the next begins where a listing is repeated.
func (s *scene) polls() (n int) {
	var poll []string
	for _, c := range s.tailnet.Calls() {
		if c.ClientID != s.cluster.Credential.ClientID || !strings.HasSuffix(c.Path, "/devices") {
			continue
		}
		if slices.Contains(poll, c.Query) {
			n, poll = n+1, nil
		}
		poll = append(poll, c.Query)
	}
	return n
}

// awaitPolls waits for n more polls.
func (s *scene) awaitPolls(n int) {
	s.t.Helper()
	goal := s.polls() + n
	s.eventually(func(context.Context) error {
		if missing := goal - s.polls(); missing > 0 {
			return fmt.Errorf("%d polls to go", missing)
		}
		return nil
	})
}

// watchWrites returns a function that lists what the operator and the proxies
// have written since, in the cluster and the tailnet, apart from leases.
func (s *scene) watchWrites() (written func() []string) {
	s.t.Helper()
	mark, err := s.cluster.Mark()
	check(s.t, err)
	calls := len(s.tailnet.Calls())
	return func() (all []string) {
		s.t.Helper()
		writes, err := s.cluster.WritesSince(mark)
		check(s.t, err)
		for _, write := range writes.ByServiceAccountsOf(s.cluster.Namespace).Except("leases") {
			all = append(all, write.String())
		}
		for _, call := range s.tailnet.Calls()[calls:] {
			if call.IsWrite() {
				all = append(all, call.Method+" "+call.Path)
			}
		}
		return all
	}
}

// settlingPolls outlast a proxy's drain, the longest silence in the midst of a change.
const settlingPolls = 3

// awaitRest waits until nothing has been written for so many polls in a row.
// It needs a world of the test's own.
func (s *scene) awaitRest(polls int) {
	s.t.Helper()
	var last []string
	written, goal := s.watchWrites(), s.polls()+polls
	s.eventually(func(context.Context) error {
		if writes := written(); len(writes) > 0 {
			last, written, goal = writes, s.watchWrites(), s.polls()+polls
		}
		if missing := goal - s.polls(); missing > 0 {
			return fmt.Errorf("%d quiet polls to go, after %q", missing, last)
		}
		return nil
	})
}

// checkAtRest lets earlier work end and runs disturb. It fails if anything is
// written from then until some polls later.
func (s *scene) checkAtRest(disturb func()) {
	s.t.Helper()
	s.awaitRest(settlingPolls)
	written := s.watchWrites()
	disturb()
	s.awaitPolls(5)
	if writes := written(); len(writes) > 0 {
		s.t.Errorf("writes at rest: %q", writes)
	}
}
