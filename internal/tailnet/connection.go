package tailnet

import (
	"context"
	"slices"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/towline-k8s/towline/internal/wait"
)

// Tailnet is a control plane with what the controllers share about it.
type Tailnet struct {
	ControlPlane
	// LoginServer is the control URL for devices. Empty means Tailscale's.
	LoginServer string
	// Hosting is set for a control plane that the user runs.
	Hosting Hosting
	// Finder is set for a control plane that need not list the whole tailnet.
	Finder DeviceFinder
	// ServiceQuota is how many Services the tailnet is taken to allow, or 0 if that is not known.
	ServiceQuota int

	// SeenDevices and SeenAddresses are recent listings by ID and by name, so
	// that checking any number of objects costs one call. They can be out of
	// date: ask the control plane before acting on a difference. With a Finder,
	// SeenDevices may lack any device that SeenDevice and FreshDevice have not given.
	SeenDevices   *View[Device]
	SeenAddresses *View[SharedAddress]

	// With a Finder, roster lists SeenDevices, and everyone is the whole tailnet.
	roster   *roster
	everyone *View[Device]
}

// New wraps a control plane, and puts a circuit breaker in front of it.
func New(plane ControlPlane, loginServer string, scale wait.Scale) *Tailnet {
	safe, id, maxAge := guard(plane, scale), func(d Device) string { return d.ID }, scale.Of(viewAge)
	t := &Tailnet{
		ControlPlane:  safe,
		LoginServer:   loginServer,
		SeenDevices:   NewView(safe.Devices, id, maxAge),
		SeenAddresses: NewView(safe.SharedAddresses, func(a SharedAddress) string { return a.Name }, maxAge),
	}
	if finder, ok := plane.(DeviceFinder); ok {
		t.Finder = guardedFinder{finder, safe.breaker}
		t.roster = newRoster(t.Finder.FindDevices, safe.Device)
		t.everyone, t.SeenDevices = t.SeenDevices, NewView(t.roster.list, id, maxAge)
	}
	return t
}

// SeenDevice is SeenDevices.Get, and keeps a device that it finds in that View.
func (t *Tailnet) SeenDevice(ctx context.Context, id string) (device Device, found bool, err error) {
	if device, found, err = t.SeenDevices.Get(ctx, id); found {
		t.roster.follow(device)
	}
	return device, found, err
}

// FreshDevice asks the control plane for a device, and brings SeenDevices up to date with the answer.
func (t *Tailnet) FreshDevice(ctx context.Context, id string) (Device, error) {
	return t.seen(t.Device(ctx, id))
}

func (t *Tailnet) seen(device Device, err error) (Device, error) {
	if err == nil {
		t.roster.follow(device)
		t.SeenDevices.Put(device)
	}
	return device, err
}

// Reassigned reports whether a device is a stranger that was given the ID of the one with a machine key.
func (t *Tailnet) Reassigned(device Device, machineKey string) bool {
	return t.Capabilities().ReusesIDs && device.MachineKey != machineKey
}

// Issued reports whether one of the IDs is provably that of a device in this tailnet. An ID that can be reused proves nothing.
func (t *Tailnet) Issued(ctx context.Context, ids sets.Set[string]) (bool, error) {
	if t.Capabilities().ReusesIDs {
		return false, nil
	}
	listed, err := t.Devices(ctx)
	return slices.ContainsFunc(listed, func(device Device) bool { return ids.Has(device.ID) }), err
}

// Remove deletes a device, from SeenDevices too.
func (t *Tailnet) Remove(ctx context.Context, id string) error {
	if err := t.DeleteDevice(ctx, id); err != nil {
		return err
	}
	t.SeenDevices.Drop(id)
	logr.FromContextOrDiscard(ctx).Info("deleted a device", "id", id)
	return nil
}

// RemoveRecorded is Remove for a device whose ID was stored earlier. It leaves one that is Reassigned.
func (t *Tailnet) RemoveRecorded(ctx context.Context, id, machineKey string) error {
	if t.Capabilities().ReusesIDs {
		device, err := t.Device(ctx, id)
		if Is(err, NotFound) {
			t.SeenDevices.Drop(id)
			return nil
		}
		if err != nil || t.Reassigned(device, machineKey) {
			return err
		}
	}
	return t.Remove(ctx, id)
}
