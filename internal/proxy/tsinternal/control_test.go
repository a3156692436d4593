package tsinternal

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"tailscale.com/types/netmap"

	"github.com/towline-k8s/towline/test/must"
)

func TestOnlyConnectionsToTheControlPlaneAreHeldUp(t *testing.T) {
	control := startControl(t)
	config := newConfig(t, control, "held")
	config.AdmitControl = func(context.Context) error { return errors.New("not admitted") }
	var refused atomic.Bool
	config.OnControlError = func(err error) { refused.CompareAndSwap(false, strings.Contains(err.Error(), "not admitted")) }
	s := must.Get(Start(config))
	t.Cleanup(func() { must.Succeed(t, s.Close()) })
	eventually(t, "the login is refused", refused.Load)
	if devices := control.Devices(); len(devices) != 0 {
		t.Errorf("the control plane has %+v", devices)
	}

	// The DNS forwarder dials like this. A UDP dial sends nothing, and needs no listener.
	address := strings.TrimPrefix(control.URL(), "http://")
	must.Succeed(t, must.Get(s.tsnet.Sys().Dialer.Get().SystemDial(t.Context(), "udp", address)).Close())
}

func TestACachedMapNeverReplacesALiveOne(t *testing.T) {
	s := startServer(t, startControl(t), "host", nil)
	if s.Resume(netmap.NetworkMap{}, Presence{}) || s.NetMapNoPeers().Cached {
		t.Error("it has")
	}
}
