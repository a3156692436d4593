package doctor

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/wait"
)

// largeTailnet takes 30 seconds to list its devices.
type largeTailnet struct{ tailnet.ControlPlane }

func (largeTailnet) Capabilities() tailnet.Capabilities              { return tailnet.Capabilities{} }
func (largeTailnet) Keys(ctx context.Context) ([]tailnet.Key, error) { return nil, ctx.Err() }

func (largeTailnet) SharedAddresses(ctx context.Context) ([]tailnet.SharedAddress, error) {
	return nil, ctx.Err()
}

func (largeTailnet) Devices(ctx context.Context) ([]tailnet.Device, error) {
	return []tailnet.Device{{ID: "n1"}}, wait.Sleep(ctx, 30*time.Second)
}

func TestASlowListingIsAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &plane{}
		want := OK.saying(" accepts it, with the scopes that are needed")
		if got := p.logIn(t.Context(), largeTailnet{}, "it"); got != want || len(p.devices) != 1 {
			t.Errorf("got %+v, and %d devices", got, len(p.devices))
		}
	})
}
