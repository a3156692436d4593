package device

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// checkDevice compares a logged-in replica's device with the control plane,
// because a proxy may never notice its own deletion. It records the device,
// and corrects its tags and name. A check that cannot be made is a notice.
func (f *Fleet) checkDevice(ctx context.Context, ordinal int, s stored, observed state.Replica) (*towlinev1.Problem, error) {
	id := s.nodeID()
	if id == "" {
		return nil, nil
	}
	replica := names.Replica(f.spec.Name, ordinal)
	device, err := f.lookUp(ctx, f.net, id)
	switch {
	case tailnet.Is(err, tailnet.NotFound):
		return f.deviceMissing(ctx, ordinal, s.state, id)
	case err != nil:
		return kube.Notice(err), nil
	case !holdsKeyOf(s.state, device):
		return &towlinev1.Problem{Reason: reason.DeviceMismatch, Message: fmt.Sprintf(
			"Secret %s names device %s but does not hold its key: delete that Secret and its Pod to get a new device", replica, id)}, nil
	}

	if old := f.ledger.Devices[ordinal]; old.ID != "" && old.ID != id && !s.config.Settings.Revokes(old.ID, old.MachineKey) {
		if removed, err := f.removeSwapped(ctx, old, s, observed); !removed || err != nil {
			return nil, err
		}
	}
	if relay := observed.Report.Device.HomeRelay; relay > 0 {
		f.relays.Store(f.spec.Tailnet, relay) // A wrong one costs the next device a second, and no more.
	}
	cutOff := f.cutOff(ctx, device, observed)
	err = f.ledger.Update(ctx, func(l *state.Ledger) {
		l.Devices[ordinal] = state.Record{ID: id, MachineKey: device.MachineKey, Dead: device.Expired, CutOff: cutOff}
		if observed.Report.Device.ID == id && observed.Domain() != "" {
			l.Domain = cmp.Or(device.Domain, observed.Domain()) // Other fleets rely on it.
			if l.FirstDomain == "" && device.Domain == "" {
				l.FirstDomain = l.Domain
			}
		} else if f.spec.Recorder != nil && device.Domain != "" {
			l.Domain = device.Domain // A recorder writes no report.
		}
	})
	switch {
	case err != nil || device.Expired:
		return nil, err
	case !device.Authorized:
		return &towlinev1.Problem{Reason: reason.DeviceNotApproved, Message: fmt.Sprintf(
			"device %q is not approved: approve it in the control plane, or delete it there to have it replaced", device.Name)}, nil
	}
	return f.conform(ctx, ordinal, device), nil
}

// Device gives a device as the control plane showed it a short while ago.
func (m *Manager) Device(ctx context.Context, tailnetName, id string) (tailnet.Device, error) {
	net, err := m.tailnets(ctx, tailnetName)
	if err != nil {
		return tailnet.Device{}, err
	}
	return m.lookUp(ctx, net, id)
}

// lookUp answers from the shared listing, and asks again before it calls a
// device gone or expired.
func (m *Manager) lookUp(ctx context.Context, net *tailnet.Tailnet, id string) (tailnet.Device, error) {
	device, found, err := net.SeenDevice(ctx, id)
	if found && !device.Expired {
		return device, err
	}
	err = m.pacer.Do("device/"+net.LoginServer+"/"+id, func() (err error) {
		device, err = net.FreshDevice(ctx, id)
		return err
	})
	return device, err
}

// deviceMissing marks a device dead, unless the credential turns out to be
// for another tailnet, where every device of ours would seem to be missing.
func (f *Fleet) deviceMissing(ctx context.Context, ordinal int, stateSecret *corev1.Secret, id string) (*towlinev1.Problem, error) {
	if f.ledger.Devices[ordinal] == (state.Record{ID: id, Dead: true}) {
		return nil, nil
	}
	known := f.ledger.Ledger
	if known.Domain == "" { // The Secret was restored without its ledger.
		known.Domain = tailnet.DomainOf(string(stateSecret.Data[wire.KeyDeviceFQDN]))
	}
	if err := f.pacer.Do("missing/"+f.net.LoginServer+"/"+id, func() error { return confirmTailnet(ctx, f.net, known) }); err != nil {
		return kube.Notice(err), nil
	}
	return nil, f.ledger.Update(ctx, func(l *state.Ledger) {
		// Only an ID that was checked may later be deleted, and this one is gone anyway.
		if l.Devices[ordinal].ID == id || l.Devices[ordinal].ID == "" || l.Devices[ordinal].Dead {
			l.Devices[ordinal] = state.Record{ID: id, Dead: true}
		}
	})
}

// holdsKeyOf keeps a proxy from steering the operator at a foreign device by
// writing that device's ID into its own Secret.
func holdsKeyOf(stateSecret *corev1.Secret, device tailnet.Device) bool {
	if device.MachineKey == "" {
		return device.ID == wire.NodeID(stateSecret)
	}
	return device.MachineKey == wire.MachineKey(stateSecret)
}

// offlineGrace is how long a running proxy may take to reconnect before its status says so.
const offlineGrace = 15 * time.Second

// cutOff reports whether a proxy that believes it is running has been offline
// for a while. The operator judges this because a proxy cannot tell its own
// isolation from an outage of the control plane, in which it must keep serving.
// Egress is exempt: it works toward known peers without the control plane.
func (f *Fleet) cutOff(ctx context.Context, device tailnet.Device, observed state.Replica) bool {
	if observed.Pod == nil || f.spec.Egress != render.NoEgress || f.spec.GroupType == tsv1.ProxyGroupTypeEgress {
		return false
	}
	report, replica := observed.Report, names.Replica(f.spec.Name, observed.Ordinal)
	if !device.Offline() || !report.Device.Running || report.Draining || report.Device.ID != device.ID {
		f.offline.Delete(replica)
		return false
	}
	if observed.CutOff {
		return true
	}
	if since, _ := f.offline.LoadOrStore(replica, time.Now()); time.Since(since.(time.Time)) < f.Scale.Of(offlineGrace) {
		return false
	}
	// The listing may be older than the connection.
	fresh, err := f.net.FreshDevice(ctx, device.ID)
	return err == nil && fresh.Offline()
}

// Verified gives a replica's device, provided that the ledger holds it. A
// report is the proxy's own word, which is no ground for changing a device.
func (m *Manager) Verified(ctx context.Context, net *tailnet.Tailnet, fleet string, replica state.Replica) (tailnet.Device, error) {
	ledger, err := m.reader.Ledger(ctx, fleet)
	if err != nil {
		return tailnet.Device{}, err
	}
	if record := ledger.Devices[replica.Ordinal]; record.ID == replica.Report.Device.ID && record.ID != "" {
		if device, err := m.lookUp(ctx, net, record.ID); err != nil || device.MachineKey == record.MachineKey {
			return device, err
		}
	}
	return tailnet.Device{}, &towlinev1.Problem{Reason: reason.DeviceUnverified, Severity: towlinev1.Waiting,
		Message: "waiting for the control plane to confirm the proxy's device"}
}

// DeviceTags gives the tags that the control plane lists for the devices in a fleet's ledger.
func (m *Manager) DeviceTags(ctx context.Context, fleet string, net *tailnet.Tailnet) ([]string, error) {
	ledger, err := m.reader.Ledger(ctx, fleet)
	if err != nil {
		return nil, err
	}
	var tags []string
	for _, record := range ledger.Devices {
		if record.ID == "" {
			continue
		}
		device, err := m.lookUp(ctx, net, record.ID)
		if tailnet.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if err == nil && ledger.Lists(device) {
			tags = append(tags, device.Tags...)
		}
	}
	return tags, nil
}

// RecordedDevices gives, by ordinal, a fleet's live devices as the control plane shows them.
func (m *Manager) RecordedDevices(ctx context.Context, spec Spec) ([]tailnet.Device, error) {
	net, err := m.tailnets(ctx, spec.Tailnet)
	if err != nil {
		return nil, err
	}
	ledger, err := m.reader.Ledger(ctx, spec.Name)
	if err != nil {
		return nil, err
	}
	var devices []tailnet.Device
	for _, ordinal := range slices.Sorted(maps.Keys(ledger.Devices)) {
		record := ledger.Devices[ordinal]
		if record.Dead || ordinal >= len(spec.Hostnames) {
			continue
		}
		device, err := m.lookUp(ctx, net, record.ID)
		if tailnet.Is(err, tailnet.NotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		device.Domain = cmp.Or(device.Domain, ledger.Domain)
		devices = append(devices, device)
	}
	return devices, nil
}
