package node

import (
	"testing"
	"time"

	"tailscale.com/tailcfg"
)

func TestADeviceIsAnnouncedWithItsHomeRelayOrAfterATimeout(t *testing.T) {
	homeless, housed, start := (&tailcfg.Node{}).View(), (&tailcfg.Node{HomeDERP: 999}).View(), time.Now()
	var told, untold announcement
	for i, step := range []struct {
		of    *announcement
		self  tailcfg.NodeView
		after time.Duration
		want  bool
	}{
		{&told, homeless, 0, false},
		{&told, housed, time.Second, true},
		{&told, homeless, 2 * time.Second, true},
		{&untold, homeless, 0, false},
		{&untold, homeless, announceTimeout - 1, false},
		{&untold, homeless, announceTimeout, true},
	} {
		if got := step.of.made(step.self, start.Add(step.after), func() {}); got != step.want {
			t.Errorf("step %d gives %t", i, got)
		}
	}
}
