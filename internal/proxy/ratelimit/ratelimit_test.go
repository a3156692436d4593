package ratelimit

import (
	"math/rand/v2"
	"net/netip"
	"runtime"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

var alice, bob = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")

func limitOf(scope string, requests int32, period time.Duration) Limit {
	return NewLimit(scope, towlinev1.Rate{Requests: requests, Period: metav1.Duration{Duration: period}})
}

// spread gives different addresses from all over the IPv4 internet.
func spread(i uint32) netip.Addr {
	i *= 2654435761
	return netip.AddrFrom4([4]byte{byte(i >> 24), byte(i >> 16), byte(i >> 8), byte(i)})
}

func TestAnAllowanceIsSpentAtOnceAndEarnedBackEvenly(t *testing.T) {
	var table Table
	five := limitOf("a", 5, time.Second)
	for i := range 5 {
		if wait := table.take(five, alice, 0); wait != 0 {
			t.Fatalf("request %d waits %s", i, wait)
		}
	}
	for _, step := range []struct {
		limit    Limit
		caller   netip.Addr
		at, wait time.Duration
	}{
		{five, alice, 0, 200 * time.Millisecond},
		{limitOf("a", 5, time.Second), alice, 150 * time.Millisecond, 50 * time.Millisecond},
		{five, bob, 150 * time.Millisecond, 0},
		{limitOf("b", 5, time.Second), alice, 150 * time.Millisecond, 0},
		{five, alice, 200 * time.Millisecond, 0},
		{five, alice, 200 * time.Millisecond, 200 * time.Millisecond},
	} {
		if wait := table.take(step.limit, step.caller, step.at); wait != step.wait {
			t.Errorf("%s at %s waits %s, want %s", step.caller, step.at, wait, step.wait)
		}
	}
}

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAFloodResetsNoLimitAndStarvesNobodyInBoundedMemory(t *testing.T) {
	const flood, newcomers = 100_000, 1000
	var table Table
	hourly, before := limitOf("a", 1, time.Hour), heap()
	table.take(hourly, alice, 0)
	for i := range uint32(flood) {
		table.take(hourly, spread(i), time.Second)
	}
	held := heap() - before
	t.Logf("%d addresses hold %.1f MiB", flood, float64(held)/(1<<20))
	if held > 16<<20 || len(table.whole) > MaxCallers {
		t.Errorf("%d callers are held in %d bytes", len(table.whole), held)
	}
	if table.take(hourly, alice, time.Minute) == 0 {
		t.Error("the flood has reset an earlier caller's limit")
	}
	for i := range uint32(flood) {
		if table.take(hourly, spread(i), time.Minute) == 0 {
			t.Fatalf("address %d of the flood is not limited", i)
		}
	}
	var refused int
	for i := range uint32(newcomers) {
		if table.take(hourly, spread(flood+i), time.Minute) > 0 {
			refused++
		}
	}
	if refused > newcomers/100 { // About one in 4,000 is.
		t.Errorf("%d of %d newcomers are refused", refused, newcomers)
	}
	if table.take(hourly, bob, 2*time.Hour); len(table.whole) != 1 || table.sketch != nil {
		t.Errorf("after the flood, %d callers are held, and the sketch: %t", len(table.whole), table.sketch != nil)
	}
}

func TestOneNetworkCannotFillTheSketch(t *testing.T) {
	var table Table
	hourly := limitOf("a", 1, time.Hour)
	for i := range uint32(MaxCallers) {
		table.take(hourly, spread(i), 0)
	}
	var served int
	for range 1000 {
		if table.take(hourly, netip.AddrFrom16([16]byte{0x20, 1, 0xd, 0xb8, 0, 0, byte(rand.N(256)), byte(rand.N(256))}), 0) == 0 {
			served++
		}
	}
	if served != 1 {
		t.Errorf("a /48 is served %d times", served)
	}
}
