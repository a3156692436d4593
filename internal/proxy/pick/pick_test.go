package pick

import (
	"slices"
	"testing"
)

func TestHostsYieldTheMostSpecificFirst(t *testing.T) {
	var hosts Hosts[string]
	for _, pattern := range []string{"", "*.com", "a.example.com", "*.Example.com"} {
		hosts.Add(pattern, pattern)
	}
	for host, want := range map[string][]string{
		"a.example.com":   {"a.example.com=", "*.Example.com=a", "*.com=a.example", "="},
		"b.a.example.com": {"*.Example.com=b.a", "*.com=b.a.example", "="},
		"example.com":     {"*.com=example", "="},
		".example.com":    {"*.com=.example", "="},
		"aexample.org.":   {"="},
		".":               {"="},
		"":                {"="},
	} {
		var got []string
		for value, wild := range hosts.Matching(host) {
			got = append(got, value+"="+wild)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q gives %q, want %q", host, got, want)
		}
	}
}

func TestWeightsHoldOverFewTurns(t *testing.T) {
	var w Weighted[string]
	if got := w.Next(); got != "" {
		t.Errorf("nothing gives %q", got)
	}
	weights := map[string]int32{"a": 70, "b": 29, "c": 1, "none": 0}
	for value, weight := range weights {
		w.Add(value, weight)
	}
	got := map[string]int32{}
	for range 1000 {
		got[w.Next()]++
	}
	for value, weight := range weights {
		if off := got[value] - 10*weight; off < -6 || off > 6 || weight == 0 && off != 0 {
			t.Errorf("%s has %d of 1000 turns for a weight of %d in 100", value, got[value], weight)
		}
	}
}
