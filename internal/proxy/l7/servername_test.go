package l7

import (
	"strconv"
	"testing"
)

func TestCallersCannotGrowThePoolsOfServerNames(t *testing.T) {
	pools := newNamedPools(dialPatiently)
	busy := pools.forHost("busy.example")
	for i := range 2 * maxServerNames {
		if pools.forHost("host"+strconv.Itoa(i)) == busy || pools.forHost("Busy.example:"+strconv.Itoa(i)) != busy {
			t.Fatalf("after %d names, the busy one's pools are shared or lost", i)
		}
	}
	if got := pools.byName.Len(); got != maxServerNames {
		t.Errorf("%d names have pools", got)
	}
}
