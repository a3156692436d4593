package tsinternal

import (
	"context"
	"errors"
	"testing"

	"github.com/towline-k8s/towline/test/must"
)

func TestDNSIsNotHeldUpWithTheControlPlane(t *testing.T) {
	refused := errors.New("not admitted")
	config := newConfig(t, startControl(t), "held")
	config.AdmitControl = func(context.Context) error { return refused }
	s := must.Get(Start(config))
	t.Cleanup(func() { must.Succeed(t, s.Close()) })

	// A UDP dial sends nothing, and needs no listener.
	dialer := s.tsnet.Sys().Dialer.Get()
	if _, err := dialer.SystemDial(t.Context(), "udp", "127.0.0.1:443"); !errors.Is(err, refused) {
		t.Errorf("another port gives %v", err)
	}
	must.Succeed(t, must.Get(dialer.SystemDial(t.Context(), "udp", "127.0.0.1:53")).Close())
}
