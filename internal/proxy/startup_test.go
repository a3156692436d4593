package proxy

import (
	"testing"
	"time"
)

func TestStartupWaitsOnlyForTheFirstListing(t *testing.T) {
	s := startup{pending: map[string]bool{}, progress: time.Now()}
	want := func(when string, after time.Duration, finished bool) {
		t.Helper()
		if done, _ := s.finished(s.progress.Add(after)); done != finished {
			t.Errorf("%s: finished is %v", when, done)
		}
	}
	want("before the listing", time.Hour, false)
	s.note("quick", false)
	s.note("stuck", false)
	s.listed = true
	s.note("quick", true)
	want("with one on its way", 0, false)
	want("with one stuck", startupPatience, true)
	s.note("later", false)
	want("with a later one on its way", 0, true)
}
