package faults_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/towline-k8s/towline/test/faults/plan"
)

// result is what came of one seed.
type result struct {
	plan       plan.Plan
	took       time.Duration
	violations map[check]error
	journal    []string
	// tried has a sort for each fault, and struck for each that found something to harm.
	tried, struck []plan.Sort
	requests      int
	busiest       burst
}

func (r result) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d failed\n", r.plan.Seed)
	for name, err := range r.violations {
		fmt.Fprintf(&text, "check %q: %v\n", name, err)
	}
	fmt.Fprintf(&text, "\nIts plan:\n%s\nWhat happened:\n%s\n", r.plan, strings.Join(r.journal, "\n"))
	return text.String()
}

// summary adds up results.
type summary struct {
	began time.Time

	mu              sync.Mutex
	seeds, requests int
	failed          []uint64
	tried, struck   map[plan.Sort]int
	busiest         burst
}

func newSummary() *summary {
	return &summary{began: time.Now(), tried: map[plan.Sort]int{}, struck: map[plan.Sort]int{}}
}

func (s *summary) add(r result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seeds, s.requests = s.seeds+1, s.requests+r.requests
	if len(r.violations) > 0 {
		s.failed = append(s.failed, r.plan.Seed)
	}
	for _, sort := range r.tried {
		s.tried[sort]++
	}
	for _, sort := range r.struck {
		s.struck[sort]++
	}
	if r.busiest.calls > s.busiest.calls {
		s.busiest = r.busiest
	}
}

// checkCoverage fails a run that passed only because a fault, the traffic or the meter did nothing.
func (s *summary) checkCoverage() (err error) {
	const enoughTries = 5
	s.mu.Lock()
	defer s.mu.Unlock()
	for sort, tries := range s.tried {
		if tries >= enoughTries && s.struck[sort] == 0 {
			err = errors.Join(err, fmt.Errorf("%s never struck in %d tries", sort, tries))
		}
	}
	if s.requests == 0 || s.busiest.calls == 0 || len(s.struck) == 0 {
		err = errors.Join(err, fmt.Errorf(
			"nothing was checked: %d requests, at most %d calls, and %d kinds of fault that struck", s.requests, s.busiest.calls, len(s.struck)))
	}
	return err
}

func (s *summary) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FAULT\tTRIED\tSTRUCK")
	for _, sort := range slices.SortedFunc(slices.Values(plan.Sorts()), func(a, b plan.Sort) int {
		return strings.Compare(a.String(), b.String())
	}) {
		if slices.Contains(leftOut(), sort) {
			fmt.Fprintf(table, "%s\tleft out\t\n", sort)
			continue
		}
		fmt.Fprintf(table, "%s\t%d\t%d\n", sort, s.tried[sort], s.struck[sort])
	}
	_ = table.Flush() // A Builder takes everything.
	slices.Sort(s.failed)
	fmt.Fprintf(&text, "\n%d seeds in %s, of which %d failed %v\n", s.seeds, time.Since(s.began).Round(time.Second), len(s.failed), s.failed)
	fmt.Fprintf(&text, "%d requests to untouched proxies; the most repeated call was %s\n", s.requests, s.busiest)
	return text.String()
}
