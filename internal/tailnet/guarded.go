package tailnet

import (
	"context"
	"net/netip"

	"github.com/towline-k8s/towline/internal/wait"
)

// guarded sends a control plane's calls through a breaker. A method that calls
// the server needs its wrapper here.
type guarded struct {
	ControlPlane
	breaker *breaker
}

func guard(plane ControlPlane, scale wait.Scale) guarded {
	probe := func(ctx context.Context) error {
		_, err := plane.Keys(ctx)
		// One call that is broken must not keep the circuit open. That there is no such device is an answer too.
		if outage(err) != nil && outage(errOf(plane.Device(ctx, "0"))) == nil {
			return nil
		}
		return err
	}
	return guarded{plane, newBreaker(probe, stallLimit, scale.Of(probeInterval))}
}

func errOf[T any](_ T, err error) error { return err }

func fetch[T any](ctx context.Context, b *breaker, call func() (T, error)) (result T, err error) {
	err = b.do(ctx, func() error {
		result, err = call()
		return err
	})
	return result, err
}

func fetchListing[T any](ctx context.Context, b *breaker, call func(context.Context) (T, error)) (result T, err error) {
	err = b.list(ctx, func(ctx context.Context) error {
		result, err = call(ctx)
		return err
	})
	return result, err
}

func (g guarded) MintKey(ctx context.Context, req KeyRequest) (Key, error) {
	return fetch(ctx, g.breaker, func() (Key, error) { return g.ControlPlane.MintKey(ctx, req) })
}

func (g guarded) Keys(ctx context.Context) ([]Key, error) {
	return fetch(ctx, g.breaker, func() ([]Key, error) { return g.ControlPlane.Keys(ctx) })
}

func (g guarded) DeleteKey(ctx context.Context, id string) error {
	return g.breaker.do(ctx, func() error { return g.ControlPlane.DeleteKey(ctx, id) })
}

func (g guarded) Devices(ctx context.Context) ([]Device, error) {
	return fetchListing(ctx, g.breaker, g.ControlPlane.Devices)
}

func (g guarded) Device(ctx context.Context, id string) (Device, error) {
	return fetch(ctx, g.breaker, func() (Device, error) { return g.ControlPlane.Device(ctx, id) })
}

func (g guarded) RenameDevice(ctx context.Context, id, name string) error {
	return g.breaker.do(ctx, func() error { return g.ControlPlane.RenameDevice(ctx, id, name) })
}

func (g guarded) RetagDevice(ctx context.Context, id string, tags []string) error {
	return g.breaker.do(ctx, func() error { return g.ControlPlane.RetagDevice(ctx, id, tags) })
}

func (g guarded) DeleteDevice(ctx context.Context, id string) error {
	return g.breaker.do(ctx, func() error { return g.ControlPlane.DeleteDevice(ctx, id) })
}

func (g guarded) SharedAddresses(ctx context.Context) ([]SharedAddress, error) {
	return fetch(ctx, g.breaker, func() ([]SharedAddress, error) { return g.ControlPlane.SharedAddresses(ctx) })
}

func (g guarded) Hosts(ctx context.Context, name string) ([]string, error) {
	return fetch(ctx, g.breaker, func() ([]string, error) { return g.ControlPlane.Hosts(ctx, name) })
}

func (g guarded) Claim(ctx context.Context, claim Claim) (SharedAddress, error) {
	// Without Services, a claim's one call is a listing of devices.
	if !g.Capabilities().Services {
		return fetchListing(ctx, g.breaker, func(ctx context.Context) (SharedAddress, error) { return g.ControlPlane.Claim(ctx, claim) })
	}
	return fetch(ctx, g.breaker, func() (SharedAddress, error) { return g.ControlPlane.Claim(ctx, claim) })
}

func (g guarded) Release(ctx context.Context, name, owner string) error {
	return g.breaker.do(ctx, func() error { return g.ControlPlane.Release(ctx, name, owner) })
}

// guardedFinder is guarded for a DeviceFinder.
type guardedFinder struct {
	finder  DeviceFinder
	breaker *breaker
}

func (g guardedFinder) FindDevices(ctx context.Context, filter DeviceFilter) ([]Device, error) {
	return fetchListing(ctx, g.breaker, func(ctx context.Context) ([]Device, error) { return g.finder.FindDevices(ctx, filter) })
}

func (g guardedFinder) DeviceRoutes(ctx context.Context, id string) (advertised, approved []netip.Prefix, err error) {
	err = g.breaker.do(ctx, func() error {
		advertised, approved, err = g.finder.DeviceRoutes(ctx, id)
		return err
	})
	return advertised, approved, err
}
