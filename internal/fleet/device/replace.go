package device

import (
	"context"
	"fmt"
	"slices"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// confirmLost returns an error unless the replica's device is of no more use:
// gone or expired, or offline with no working login left for it.
func (f *Fleet) confirmLost(ctx context.Context, ordinal int, s stored, observed state.Replica) error {
	record := f.ledger.Devices[ordinal]
	for _, id := range slices.Compact([]string{record.ID, s.nodeID()}) {
		device, alive, err := f.stillAlive(ctx, id, record, s)
		switch {
		case err != nil:
			return err
		case !alive:
		case id == s.nodeID() && !observed.LoggedOut(id):
			return &towlinev1.Problem{Reason: reason.DeviceUnverified, Severity: towlinev1.Waiting,
				Message: "waiting for the control plane to confirm the proxy's device"}
		case !device.Offline():
			return &towlinev1.Problem{Reason: reason.DeviceStillOnline, Message: fmt.Sprintf(
				"Secret %s holds no working login for device %q, which is kept while it may be online: "+
					"it is replaced once whatever runs it has stopped, or when you delete it in the control plane", s.state.Name, device.Name)}
		}
	}
	return nil
}

// stillAlive asks the control plane whether a replica's device exists and has not expired.
func (f *Fleet) stillAlive(ctx context.Context, id string, record state.Record, s stored) (device tailnet.Device, alive bool, err error) {
	if id == "" {
		return device, false, nil
	}
	if device, err = f.net.FreshDevice(ctx, id); err != nil {
		return device, false, tailnet.IgnoreNotFound(err)
	}
	stranger := f.net.Reassigned(device, record.MachineKey) && !holdsKeyOf(s.state, device)
	return device, !stranger && !device.Expired, nil
}

// removeSwapped deletes the recorded device of a replica whose Secret now holds
// another identity, as after a restore, and reports whether it did. A running
// proxy writes its own identity back, so a device that runs must stay.
func (f *Fleet) removeSwapped(ctx context.Context, record state.Record, s stored, observed state.Replica) (bool, error) {
	if observed.Report.Device.ID == record.ID {
		return false, nil
	}
	if device, alive, err := f.stillAlive(ctx, record.ID, record, s); err != nil || alive && !device.Offline() {
		return false, err
	}
	return true, f.net.RemoveRecorded(ctx, record.ID, record.MachineKey)
}
