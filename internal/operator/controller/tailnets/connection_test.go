package tailnets

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/towline-k8s/towline/internal/tailnet"
)

// slowPlane answers each listing of keys when it is told how.
type slowPlane struct {
	tailnet.ControlPlane
	answers chan error
}

func (p slowPlane) Keys(ctx context.Context) ([]tailnet.Key, error) {
	select {
	case err := <-p.answers:
		return nil, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (slowPlane) SharedAddresses(context.Context) ([]tailnet.SharedAddress, error) { return nil, nil }

func (slowPlane) Devices(context.Context) ([]tailnet.Device, error) {
	return nil, &tailnet.Error{Kind: tailnet.Unavailable}
}

// keylessPlane fails only the listing of keys.
type keylessPlane struct {
	slowPlane
	tailnet.DeviceFinder
	kind tailnet.Kind
}

func (p keylessPlane) Keys(context.Context) ([]tailnet.Key, error) {
	return nil, &tailnet.Error{Kind: p.kind}
}

func (keylessPlane) Devices(context.Context) ([]tailnet.Device, error) { return nil, nil }

func (keylessPlane) FindDevices(context.Context, tailnet.DeviceFilter) ([]tailnet.Device, error) {
	return nil, nil
}

func TestOnlyAMissingRightToKeysFailsTheCheck(t *testing.T) {
	for kind, passes := range map[tailnet.Kind]bool{tailnet.Unavailable: true, tailnet.Invalid: true, tailnet.Forbidden: false} {
		plane := keylessPlane{kind: kind}
		for _, finder := range []tailnet.DeviceFinder{nil, plane} {
			if err := listAll(t.Context(), &tailnet.Tailnet{ControlPlane: plane, Finder: finder}); (err == nil) != passes {
				t.Errorf("%s, with a finder %t: got %v", kind, finder != nil, err)
			}
		}
	}
}

// A check that is started twice gets no answer, and synctest fails a test that leaves one blocked.
func TestChecksRunOneAtATimeAndOutliveTheirReconcile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxAge = time.Minute
		plane, done := slowPlane{answers: make(chan error)}, make(chan struct{})
		conn := &connection{net: &tailnet.Tailnet{ControlPlane: plane}}
		ask := func() (bool, error) {
			ctx, cancel := context.WithCancel(t.Context())
			defer synctest.Wait()
			defer cancel()
			return conn.lastCheck(ctx, maxAge, func() { done <- struct{}{} })
		}
		outage, refusal := &tailnet.Error{Kind: tailnet.Unavailable}, &tailnet.Error{Kind: tailnet.Unauthorized}
		var previous error
		for i, step := range []struct {
			answer error
			proven bool
		}{{outage, false}, {nil, true}, {outage, true}, {refusal, false}} {
			for range 3 {
				if known, failure := ask(); known != (i > 0) || !errors.Is(failure, previous) {
					t.Errorf("during check %d: known is %t, with %v", i, known, failure)
				}
			}
			plane.answers <- step.answer
			<-done
			if known, failure := ask(); !known || !errors.Is(failure, step.answer) || conn.proven() != step.proven {
				t.Errorf("after check %d: known is %t and proven %t, with %v", i, known, conn.proven(), failure)
			}
			select {
			case plane.answers <- nil:
				t.Fatalf("another check runs right after check %d", i)
			default:
			}
			previous = step.answer
			time.Sleep(maxAge)
		}
	})
}
