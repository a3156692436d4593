package device

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/fleet/step"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// conformAdopted renames or retags an adopted device only when its object asks
// for something other than last, so that edits in the admin console stay.
func (f *Fleet) conformAdopted(
	ctx context.Context, ordinal int, device tailnet.Device, last state.Request,
) *towlinev1.Problem {
	now, tags := state.Request{Hostname: f.spec.Hostnames[ordinal], Tags: f.spec.Tags}, device.Tags
	if last.Retag || last.Tags != nil && !slices.Equal(last.Tags, now.Tags) {
		tags = now.Tags
	}
	var retagErr, renameErr error
	// The owner tag cannot be added to tags that are not told.
	if tags != nil {
		if retagErr = f.retag(ctx, device, tags); retagErr != nil {
			now.Tags, now.Retag = last.Tags, last.Retag
		}
	}
	if last.Hostname != "" && last.Hostname != now.Hostname {
		if renameErr = f.rename(ctx, ordinal, device); renameErr != nil {
			now.Hostname = last.Hostname
		}
	}
	return kube.Worst(kube.Notice(retagErr), kube.Notice(renameErr),
		kube.Notice(f.ledger.Update(ctx, func(l *state.Ledger) { l.Adopted.Devices[device.ID] = now })))
}

// PrepareReplica is EnsureReplica for a replica that runs, or will next run, a
// Pod of Tailscale's operator. It issues no key, and stores only the settings
// that our proxy alone reads, so that the successor starts with them.
func (f *Fleet) PrepareReplica(ctx context.Context, observed state.Replica, opts Options) (*towlinev1.Problem, error) {
	ordinal := observed.Ordinal
	s, err := f.ensureStorage(ctx, ordinal)
	if err != nil {
		return nil, err
	}
	problem, checkErr := f.checkDevice(ctx, ordinal, s, observed)
	problem = kube.Worst(loss(s.state.Name, s, f.ledger.Devices[ordinal], observed), problem)
	prepared := s.configSecret.DeepCopy()
	err = f.config(ordinal, s, opts).WriteTo(prepared, f.spec.ConfigKeys())
	if err == nil {
		err = kube.Update(ctx, f.client, s.configSecret, func() { s.configSecret.Annotations = prepared.Annotations })
	}
	return problem, step.First(err, checkErr)
}

// CorrectTailnet corrects the ledger of a fleet that was adopted without its
// object, and reports whether it did. Tailscale's operator names a fleet's
// Tailnet nowhere else, so such a ledger says the operator's own, where
// deleting the devices would seem to succeed.
func (m *Manager) CorrectTailnet(ctx context.Context, ledger *Ledger) (corrected bool, err error) {
	adopted := ledger.Adopted
	if ledger.Tailnet != "" || len(ledger.Devices) > 0 || adopted == nil || len(adopted.Devices) == 0 || ledger.Foreign() {
		return false, nil
	}
	name, err := m.tailnetWith(ctx, adopted.Devices)
	if err != nil || name == "" {
		return false, err
	}
	return true, ledger.Update(ctx, func(l *state.Ledger) { l.Tailnet = name })
}

// tailnetWith names the Tailnet that lists one of the devices. It gives "" for
// the operator's own, and if all of them can be read and none does.
func (m *Manager) tailnetWith(ctx context.Context, devices map[string]state.Request) (string, error) {
	var further tsv1.TailnetList
	if err := m.live.List(ctx, &further); err != nil || len(further.Items) == 0 {
		return "", err
	}
	var failures []error
	for _, resource := range append([]tsv1.Tailnet{{}}, further.Items...) {
		var issued bool
		net, err := m.tailnets(ctx, resource.Name)
		if err == nil {
			issued, err = net.Issued(ctx, sets.KeySet(devices))
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("its devices may be in tailnet %q: %w", resource.Name, err))
		} else if issued {
			return resource.Name, nil
		}
	}
	return "", errors.Join(failures...)
}
