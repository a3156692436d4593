package device

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// Deregister deletes the keys and the device of a replica that has no Pod. It
// deletes nothing, and reports the device as stranded, if that is in another
// tailnet than the credential's.
func (f *Fleet) Deregister(ctx context.Context, ordinal int) (stranded bool, err error) {
	replica, stateSecret := names.Replica(f.spec.Name, ordinal), &corev1.Secret{}
	if err := f.live.Get(ctx, f.Key(replica), stateSecret); client.IgnoreNotFound(err) != nil {
		return false, err
	}
	if !state.Owns(f.spec.Fleet, stateSecret) {
		stateSecret = &corev1.Secret{}
	}
	err = f.pacer.Do("remove/"+replica, func() (err error) {
		stranded, err = f.outOfReach(ctx, ordinal)
		if err != nil || stranded {
			return err
		}
		// Keys first: nothing can join once they are gone.
		if err := f.clearKeys(ctx, replica); err != nil {
			return err
		}
		return f.deleteDevice(ctx, ordinal, stateSecret)
	})
	// A credential that never worked has made nothing, and must not block deletion.
	if err != nil && (!tailnet.Denied(err) || !f.neverHadKey(ctx, ordinal, stateSecret)) {
		return false, err
	}
	f.offline.Delete(replica)
	f.uncleared.Delete(replica)
	return stranded, nil
}

func (f *Fleet) neverHadKey(ctx context.Context, ordinal int, stateSecret *corev1.Secret) bool {
	s, err := f.readSecrets(ctx, f.live, ordinal)
	return err == nil && s.config.Node.AuthKey == "" && wire.NodeID(stateSecret) == "" && f.ledger.Devices[ordinal].ID == ""
}

// AnyOnline asks the control plane whether a device may be online that the ledger or one of the fleet's Secrets holds.
func (f *Fleet) AnyOnline(ctx context.Context) (bool, error) {
	var secrets corev1.SecretList
	if err := f.reader.ListLive(ctx, f.spec.Name, &secrets); err != nil {
		return false, err
	}
	devices, err := f.net.Devices(ctx)
	return slices.ContainsFunc(devices, func(device tailnet.Device) bool {
		holdsKey := func(secret corev1.Secret) bool { return holdsKeyOf(&secret, device) }
		return !device.Offline() && (f.ledger.Lists(device) || slices.ContainsFunc(secrets.Items, holdsKey))
	}), err
}

// RemoveAbandoned is FreeName for a device known by its ID.
func (m *Manager) RemoveAbandoned(ctx context.Context, net *tailnet.Tailnet, id string) (bool, error) {
	if recorded, err := m.reader.Recorded(ctx, id); err != nil || recorded || m.OwnerTag == "" {
		return false, err
	}
	device, err := net.Device(ctx, id)
	if tailnet.Is(err, tailnet.NotFound) {
		net.SeenDevices.Drop(id)
		return true, nil
	}
	if err != nil || !device.Offline() || !slices.Contains(device.Tags, m.OwnerTag) {
		return false, err
	}
	// A restored state Secret may be waiting for its Pod, with no ledger yet.
	if held, err := m.reader.HeldInSecret(ctx, id); err != nil || held {
		return false, err
	}
	return true, net.Remove(ctx, id)
}

// deleteDevice removes the replica's device: the one in the ledger, and any
// that registered with the machine key in its Secret but was never recorded.
func (f *Fleet) deleteDevice(ctx context.Context, ordinal int, stateSecret *corev1.Secret) error {
	recorded := f.ledger.Devices[ordinal].ID
	if recorded != "" {
		if err := f.net.RemoveRecorded(ctx, recorded, f.ledger.Devices[ordinal].MachineKey); err != nil {
			return err
		}
	}
	if wire.MachineKey(stateSecret) == "" || (recorded != "" && wire.NodeID(stateSecret) == recorded) {
		return nil
	}
	devices, err := f.net.Devices(ctx)
	if err != nil {
		return err
	}
	for _, device := range devices {
		if holdsKeyOf(stateSecret, device) {
			if err := f.net.Remove(ctx, device.ID); err != nil {
				return err
			}
		}
	}
	return nil
}
