package translate

import (
	"strings"
	"testing"
)

func TestClipKeepsWholeCharacters(t *testing.T) {
	start := strings.Repeat("a", maxQuoted-1)
	if got := clip(start + "é"); got != start+"..." {
		t.Errorf("it ends in %q", got[len(start):])
	}
}
