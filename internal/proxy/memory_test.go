package proxy

import "testing"

func TestMemoryIsGivenBackAfterEachBurstAndItsAftermath(t *testing.T) {
	var watch burstWatch
	var allocated uint64
	for _, step := range []struct {
		name       string
		allocates  uint64
		goroutines int
		want       bool
	}{
		{"at rest", 1 << 10, 100, false},
		{"a transfer", 500 << 20, 102, false},
		{"steady traffic", 2 << 20, 102, false},
		{"after the transfer", 1 << 10, 100, true},
		{"at rest again", 1 << 10, 100, false},
		{"connections open", 100 << 20, 20100, false},
		{"they idle", 0, 20100, true},
		{"they stay idle", 0, 20100, false},
		{"a few close", 0, 20000, false},
		{"most close during a transfer", 50 << 20, 5000, false},
		{"that ends", 0, 5000, true},
		{"the rest close", 0, 100, true},
	} {
		allocated += step.allocates
		if got := watch.over(allocated, step.goroutines); got != step.want {
			t.Errorf("%s: got %t, want %t", step.name, got, step.want)
		}
	}
	for look := 1; look <= 3*aftermath; look++ {
		if got := watch.over(allocated, 100); got != (look == aftermath) {
			t.Errorf("look %d at rest: got %t", look, got)
		}
	}
}
