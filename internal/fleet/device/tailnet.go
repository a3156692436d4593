package device

import (
	"cmp"
	"context"
	"fmt"

	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// To a credential for another tailnet, every device and shared address of ours
// seems to be gone. The checks here come before anything is replaced or
// forgotten for that reason.

// errEmptyTailnet is for a listing that cannot tell which tailnet it is of.
// With no device there is no client either, so waiting harms nobody.
var errEmptyTailnet = &tailnet.Error{Kind: tailnet.WrongTailnet,
	Message: "the credential's tailnet has no device at all, so nothing is replaced: check that it is for the right tailnet"}

// elsewhere returns a WrongTailnet error if the listing is of another tailnet
// than the ledger's devices are in.
func elsewhere(l state.Ledger, listed []tailnet.Device) error {
	other := ""
	for _, device := range listed {
		// A device that we know settles it, as a tailnet's domain can be renamed.
		if device.Domain == l.Domain || l.Holds(device.ID) {
			return nil
		}
		other = cmp.Or(other, device.Domain)
	}
	if l.Domain == "" || other == "" {
		return nil
	}
	return &tailnet.Error{Kind: tailnet.WrongTailnet, Message: fmt.Sprintf(
		"the credential is for tailnet %s, but the devices are in %s: restore the credential, or re-create the proxy to move it",
		other, l.Domain)}
}

// CompareTailnet returns a WrongTailnet error if the shared listing is of another
// tailnet than the ledger's. It costs no call, and a listing that failed passes.
func CompareTailnet(ctx context.Context, net *tailnet.Tailnet, l state.Ledger) error {
	if l.Domain == "" {
		return nil
	}
	listed, _ := net.SomeDevices(ctx)
	return elsewhere(l, listed)
}

// confirmTailnet is CompareTailnet for a step that cannot be undone: it needs a
// fresh look at a device.
func confirmTailnet(ctx context.Context, net *tailnet.Tailnet, l state.Ledger) error {
	if err := CompareTailnet(ctx, net, l); err != nil {
		return err
	}
	listed, err := witnesses(ctx, net, l)
	if err != nil {
		return err
	}
	if len(listed) == 0 {
		return errEmptyTailnet
	}
	return elsewhere(l, listed)
}

// witnesses gives devices as they are now, by which elsewhere can judge. One that
// shows the tailnet to be the ledger's is enough, and spares a listing of them all.
func witnesses(ctx context.Context, net *tailnet.Tailnet, l state.Ledger) ([]tailnet.Device, error) {
	fits := func(device tailnet.Device) bool { return elsewhere(l, []tailnet.Device{device}) == nil }
	if seen, found, _ := net.SeenDevices.Find(ctx, fits); found {
		if device, err := net.Device(ctx, seen.ID); err == nil && fits(device) {
			return []tailnet.Device{device}, nil
		}
	}
	return net.Devices(ctx)
}

// CheckTailnet returns a WrongTailnet error if net is not the tailnet of the
// fleet's devices. replacing says that something which exists is at stake.
func (m *Manager) CheckTailnet(ctx context.Context, net *tailnet.Tailnet, fleet string, replacing bool) error {
	ledger, err := m.reader.Ledger(ctx, fleet)
	switch {
	case err != nil:
		return err
	case replacing:
		return confirmTailnet(ctx, net, ledger.Ledger)
	}
	return CompareTailnet(ctx, net, ledger.Ledger)
}

// outOfReach reports whether a replica's device is in another tailnet, where
// deleting it would seem to succeed.
func (f *Fleet) outOfReach(ctx context.Context, ordinal int) (bool, error) {
	id := f.ledger.Devices[ordinal].ID
	if id == "" {
		return false, nil
	}
	if _, err := f.net.Device(ctx, id); !tailnet.Is(err, tailnet.NotFound) {
		return false, err
	}
	listed, err := witnesses(ctx, f.net, f.ledger.Ledger)
	return elsewhere(f.ledger.Ledger, listed) != nil, err
}
