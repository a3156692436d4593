package failover

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"tailscale.com/net/tsaddr"

	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// approvals edits the approved routes of one fleet's devices.
type approvals struct {
	client client.Client
	net    *tailnet.Tailnet
	ledger *state.StoredLedger
}

// take withdraws from stopped replicas the routes that a running one can have in their place.
// The ledger has them first, so that no crash loses an approval that a person gave.
func (a approvals) take(ctx context.Context, stopped []int, running state.Replicas) error {
	var taken []state.Approval
	var covered sets.Set[netip.Prefix]
	for _, ordinal := range stopped {
		record := a.ledger.Devices[ordinal]
		routes, err := a.electable(ctx, record)
		if len(routes) > 0 && covered == nil {
			covered, err = a.covered(ctx, running)
		}
		if err != nil {
			return err
		}
		if routes = slices.DeleteFunc(routes, func(route netip.Prefix) bool { return !covered.Has(route) }); len(routes) > 0 {
			taken = append(taken, state.Approval{ID: record.ID, MachineKey: record.MachineKey, Routes: routes})
		}
	}
	if err := a.owe(ctx, slices.Concat(a.ledger.Owed, taken)); err != nil {
		return err
	}
	for _, each := range taken {
		if _, err := a.net.SetRoutes(ctx, each.ID, nil, each.Routes); err != nil {
			return err
		}
		log.FromContext(ctx).Info("moved routes away from a stopped replica", "device", each.ID, "routes", len(each.Routes))
	}
	return nil
}

// covered gives the routes that the control plane could send to one of the replicas.
func (a approvals) covered(ctx context.Context, running state.Replicas) (sets.Set[netip.Prefix], error) {
	all := sets.New[netip.Prefix]()
	for _, replica := range running {
		if record := a.ledger.Devices[replica.Ordinal]; record.ID != "" && record.ID == replica.Report.Device.ID {
			routes, err := a.electable(ctx, record)
			if err != nil {
				return nil, err
			}
			all.Insert(routes...)
		}
	}
	return all, nil
}

// electable asks for the routes for which a device may be elected just now. Exit nodes have no election.
func (a approvals) electable(ctx context.Context, record state.Record) ([]netip.Prefix, error) {
	device, err := a.net.FreshDevice(ctx, record.ID)
	if err != nil || a.net.Reassigned(device, record.MachineKey) || !device.Online || device.Expired {
		return nil, tailnet.IgnoreNotFound(err)
	}
	approved := sets.New(device.ApprovedRoutes...)
	return slices.DeleteFunc(slices.Clone(device.AdvertisedRoutes), func(route netip.Prefix) bool {
		return tsaddr.IsExitRoute(route) || !approved.Has(route)
	}), nil
}

// giveBack approves again all that the ledger owes. It stays owed unless that is final.
func (a approvals) giveBack(ctx context.Context, final bool) error {
	var failures []error
	for _, owed := range a.ledger.Owed {
		device, err := a.net.FreshDevice(ctx, owed.ID)
		if err == nil && !a.net.Reassigned(device, owed.MachineKey) {
			_, err = a.net.SetRoutes(ctx, owed.ID, owed.Routes, nil)
		}
		failures = append(failures, tailnet.IgnoreNotFound(err))
	}
	if err := errors.Join(failures...); err != nil || !final {
		return err
	}
	return a.owe(ctx, nil)
}

// owe stores what is owed. After a failure the ledger is as it was.
func (a approvals) owe(ctx context.Context, owed []state.Approval) error {
	if len(owed) == len(a.ledger.Owed) { // It only grows, or is paid whole.
		return nil
	}
	content := a.ledger.Ledger
	content.Owed = owed
	encoded, err := json.Marshal(content)
	if err == nil {
		err = kube.Update(ctx, a.client, a.ledger.Object, func() { a.ledger.Object.Data[state.LedgerKey] = string(encoded) })
	}
	if err == nil {
		a.ledger.Ledger = content
	}
	return err
}
