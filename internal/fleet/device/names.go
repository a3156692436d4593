package device

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// retagMemory is how long a device whose tags are not told is taken to keep those that it was given.
const retagMemory = time.Hour

// conform gives a device the tags and name that its object asks for.
func (f *Fleet) conform(ctx context.Context, ordinal int, device tailnet.Device) *towlinev1.Problem {
	if f.ledger.Adopted != nil {
		if last, adopted := f.ledger.Adopted.Devices[device.ID]; adopted {
			return f.conformAdopted(ctx, ordinal, device, last)
		}
	}
	return kube.Worst(kube.Notice(f.retag(ctx, device, f.spec.Tags)), kube.Notice(f.rename(ctx, ordinal, device)))
}

func (f *Fleet) retag(ctx context.Context, device tailnet.Device, tags []string) error {
	tags = f.WithOwnerTag(tags)
	wanted := strings.Join(tags, ",")
	if last, _ := f.retagged.Get(device.ID); sets.New(tags...).Equal(sets.New(device.Tags...)) || device.Tags == nil && last == wanted {
		return nil
	}
	return f.pacer.Do("retag/"+device.ID+"/"+wanted, func() error {
		defer f.net.SeenDevices.Drop(device.ID)
		err := f.net.RetagDevice(ctx, device.ID, tags)
		if err == nil {
			f.retagged.Set(device.ID, wanted, retagMemory)
		}
		return err
	})
}

// rename gives a device the name it should have, once that name is free.
func (f *Fleet) rename(ctx context.Context, ordinal int, device tailnet.Device) error {
	want := f.spec.Hostnames[ordinal]
	if device.Name == want || device.Name == "" || f.spec.numbered() {
		return nil
	}
	err := f.pacer.Do("rename/"+device.ID+"/"+want, func() error {
		defer f.net.SeenDevices.Drop(device.ID)
		if _, err := f.FreeName(ctx, f.net, want); err != nil {
			return err
		}
		holder, taken, err := f.net.DeviceNamed(ctx, want, device.Domain)
		if err != nil || (taken && holder.ID == device.ID) {
			return err
		}
		// A credential that may not list addresses can still rename.
		if _, shared, _ := f.net.SeenAddresses.Get(ctx, want); taken || shared {
			return &tailnet.Error{Kind: tailnet.NameTaken}
		}
		if err := f.net.RenameDevice(ctx, device.ID, want); err != nil {
			return err
		}
		// The control plane may answer a clash with a suffix and no error.
		renamed, err := f.net.Device(ctx, device.ID)
		if err == nil && renamed.Name != want {
			return &tailnet.Error{Kind: tailnet.NameTaken}
		}
		return err
	})
	if tailnet.Is(err, tailnet.NameTaken) {
		return &towlinev1.Problem{Reason: reason.HostnameTaken, Message: fmt.Sprintf(
			"the name %q belongs to another device or Service in the tailnet, so this device is %q: remove or rename the other, "+
				"and this one takes the name", want, device.Name)}
	}
	return err
}

// FreeName deletes the device that holds a name, if it is offline, carries the
// install's owner tag and belongs to no fleet. It reports whether it did.
func (m *Manager) FreeName(ctx context.Context, net *tailnet.Tailnet, name string) (bool, error) {
	if m.OwnerTag == "" {
		return false, nil
	}
	device, found, err := net.SeenDevices.Find(ctx, func(d tailnet.Device) bool { return d.Name == name })
	if err != nil || !found {
		return false, err
	}
	return m.RemoveAbandoned(ctx, net, device.ID)
}
