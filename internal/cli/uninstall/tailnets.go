package uninstall

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/fleet/device"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// share is what an install has in one tailnet.
type share struct {
	// name is that of the Tailnet resource, and server the URL of its control plane.
	name, server string
	resources    []resource
	// fault says why the tailnet cannot be read.
	fault error
	// stranded is what the cluster knows to be there, and cannot be removed.
	stranded []string
	// needsID says that Tailscale Services are stranded for want of the install's ID.
	needsID bool
	// inUse says that another cluster runs the install, and needs what is stranded.
	inUse bool
}

// resource is one thing in a tailnet that is provably ours.
type resource struct {
	// kind is the noun under which it is counted.
	kind, text string
	remove     func(context.Context) error
	// online is for a device that something runs.
	online bool
}

func (s share) title() string {
	title := "the tailnet"
	if s.name != "" {
		title = "Tailnet " + s.name
	}
	if s.server != "" {
		title += " at " + s.server
	}
	return title
}

func (p *Plan) readShare(ctx context.Context, name string) share {
	s := share{name: name}
	var net *tailnet.Tailnet
	access, err := p.found.access(ctx, name, p.Access)
	if err == nil {
		net, err = p.found.installed.Connect(access)
	}
	if err == nil {
		s.server = net.LoginServer
		err = p.readResources(ctx, net, &s)
	}
	if err != nil {
		s.resources, s.fault, s.stranded = nil, err, p.found.recorded(name)
	}
	return s
}

func (p *Plan) readResources(ctx context.Context, net *tailnet.Tailnet, s *share) error {
	listed, err := net.Devices(ctx)
	if err != nil {
		return err
	}
	// To a credential for another tailnet, all of our devices would seem to be gone already.
	for name, ledger := range p.found.ledgers {
		if ledger.Tailnet != s.name {
			continue
		}
		if err := device.CompareTailnet(ctx, net, ledger); err != nil && ledger.Stranded {
			s.stranded = append(s.stranded, p.found.recordedDevices(name)...)
		} else if err != nil {
			return err
		}
	}
	if err := p.found.compareDomain(ctx, net, s.name); err != nil {
		return err
	}
	unknown, err := p.found.addressesOfUnknownOwner(ctx, net, s.name)
	if err != nil {
		return err
	}
	s.stranded, s.needsID = slices.Concat(s.stranded, p.found.ambiguousIn(s.name, listed), unknown), len(unknown) > 0
	config := install.Config{OperatorID: p.found.id}
	keys, err := p.found.keysIn(ctx, net, config.KeyPrefix())
	if err != nil {
		return err
	}
	addresses, err := p.found.addressesIn(ctx, net, s.name)
	s.resources = slices.Concat(keys, p.found.devicesIn(net, s.name, listed), addresses)
	return err
}

// devicesIn picks the devices that a ledger records, whose machine key is in a
// Secret of ours, that were sighted, or that carry the owner tag and are offline.
func (in *inventory) devicesIn(net *tailnet.Tailnet, name string, listed []tailnet.Device) (found []resource) {
	machineKeys, records := sets.New[string](), map[string]state.Record{}
	for i := range in.secrets {
		if key := wire.MachineKey(&in.secrets[i]); key != "" && in.made(&in.secrets[i]) {
			machineKeys.Insert(key)
		}
	}
	for _, ledger := range in.ledgers {
		for _, record := range ledger.Devices {
			if ledger.Tailnet == name {
				records[record.ID] = record
			}
		}
	}
	for _, device := range listed {
		record, recorded := records[device.ID]
		recorded = recorded && (!net.Capabilities().ReusesIDs || record.MachineKey == device.MachineKey)
		if recorded || machineKeys.Has(device.MachineKey) || in.sighted(name, device, listed) ||
			(device.Offline() && slices.Contains(device.Tags, in.ownerTag)) {
			remove := func(ctx context.Context) error { return net.DeleteDevice(ctx, device.ID) }
			found = append(found, resource{kind: "device", text: describeDevice(device.Name, device.ID), remove: remove, online: !device.Offline()})
		}
	}
	slices.SortFunc(found, func(a, b resource) int { return cmp.Compare(a.text, b.text) })
	return found
}

func describeDevice(name, id string) string { return fmt.Sprintf("device %s (ID %s)", name, id) }

// keysIn picks unused auth keys by description or, where there is none, by the key that a replica was offered.
func (in *inventory) keysIn(ctx context.Context, net *tailnet.Tailnet, prefix string) (found []resource, err error) {
	keys, err := net.Keys(ctx)
	var offered []string
	for i := range in.secrets {
		if config, _, _ := wire.ReadConfig(&in.secrets[i]); config.Node.AuthKey != "" && in.made(&in.secrets[i]) {
			offered = append(offered, config.Node.AuthKey)
		}
	}
	for _, key := range keys {
		isKey := func(secret string) bool { return key.Prefix != "" && strings.HasPrefix(secret, key.Prefix) }
		if strings.HasPrefix(key.Description, prefix) || slices.ContainsFunc(offered, isKey) {
			found = append(found, resource{kind: "auth key", text: "auth key " + key.ID, remove: func(ctx context.Context) error {
				return net.DeleteKey(ctx, key.ID)
			}})
		}
	}
	return found, err
}

// addressesIn picks our owner entries. Where a shared address is a route, it goes with its devices.
func (in *inventory) addressesIn(ctx context.Context, net *tailnet.Tailnet, name string) (found []resource, err error) {
	if !net.Capabilities().Services || in.id == "" {
		return nil, nil
	}
	addresses, err := net.SharedAddresses(ctx)
	if tailnet.Is(err, tailnet.Forbidden) && len(in.recordedAddresses(name)) == 0 {
		return nil, nil // An install with no ingress group needs no right to them.
	}
	claimed := in.sharedHostnames(name)
	for _, address := range addresses {
		for _, owner := range address.Owners {
			if _, ours := tailnet.HolderIn(owner, in.id); !ours {
				continue
			}
			// The ID of an orphaned install was typed in.
			if in.orphaned && !slices.Contains(claimed, address.Name) {
				return nil, fmt.Errorf("the ID %s owns svc:%s, which nothing in this cluster names, so it may be another cluster's: "+
					"check --operator-id, or remove that Tailscale Service by hand", in.id, address.Name)
			}
			kind, text := "Tailscale Service", "Tailscale Service svc:"+address.Name
			if len(address.Owners) > 1 {
				kind, text = "owner entry", "our owner entry in "+text+", which stays for its other owners"
			}
			remove := func(ctx context.Context) error { return net.Release(ctx, address.Name, owner) }
			found = append(found, resource{kind: kind, text: text, remove: remove})
		}
	}
	return found, err
}

// recorded is what the cluster alone can tell of our share in a tailnet.
func (in *inventory) recorded(name string) []string {
	all := sets.New(in.recordedAddresses(name)...)
	for fleet, ledger := range in.ledgers {
		if ledger.Tailnet == name {
			all.Insert(in.recordedDevices(fleet)...)
		}
	}
	for i := range in.secrets {
		state := &in.secrets[i]
		if id := wire.NodeID(state); id != "" && in.made(state) && in.ledgers[state.Labels[names.LabelFleet]].Tailnet == name {
			all.Insert(describeDevice(in.deviceName(state.Name), id))
		}
	}
	for _, s := range in.sightings {
		if s.tailnet == name {
			all.Insert(s.String())
		}
	}
	return sets.List(all)
}

func (in *inventory) recordedDevices(fleet string) (found []string) {
	for ordinal, record := range in.ledgers[fleet].Devices {
		found = append(found, describeDevice(in.deviceName(names.Replica(fleet, ordinal)), record.ID))
	}
	return found
}

// deviceName is the name that a replica's device last had, or else the replica's own.
func (in *inventory) deviceName(replica string) string {
	if state := in.secret(replica); state != nil {
		return cmp.Or(tailnet.FirstLabel(string(state.Data[wire.KeyDeviceFQDN])), replica)
	}
	return replica
}

func (in *inventory) recordedAddresses(name string) (found []string) {
	for _, hostname := range in.sharedHostnames(name) {
		found = append(found, fmt.Sprintf("Tailscale Service svc:%s (owner %s)", hostname, cmp.Or(in.id, "unknown")))
	}
	return found
}

// sharedHostnames names the Tailscale Services that Exposures have claimed.
func (in *inventory) sharedHostnames(name string) (found []string) {
	for _, e := range in.exposures {
		if e.Spec.Tailnet == name && e.Spec.Shared != nil && len(e.Status.Addresses) > 0 && !e.Status.Routed {
			found = append(found, e.Spec.Shared.Hostname)
		}
	}
	return found
}

// clearTailnets lists what it leaves before the records of that are deleted.
func (p *Plan) clearTailnets(ctx context.Context) error {
	if err := p.survey(ctx); err != nil {
		return err
	}
	if err := p.awaitOffline(ctx); err != nil {
		return err
	}
	if err := p.Check(); err != nil {
		return err
	}
	for i := range p.shares {
		s := &p.shares[i]
		if err := p.clearShare(ctx, s); err != nil {
			return err
		}
		if s.inUse {
			p.out().List("Left in "+s.title()+", for the other cluster", terminal.Note, s.stranded)
		} else if len(s.stranded) > 0 {
			p.out().List("Left in "+s.title()+", for you to remove there", terminal.Warning, s.stranded)
			p.say("Keep a Tailscale Service that another cluster serves too. Unused auth keys expire within an hour.\n")
		}
	}
	return nil
}

// clearShare says what it has removed, also if it fails.
func (p *Plan) clearShare(ctx context.Context, s *share) error {
	var removed []terminal.Item
	defer func() {
		for _, line := range terminal.Brief(removed, p.Details) {
			p.say("      removed %s", line)
		}
	}()
	for _, r := range s.resources {
		switch err := r.remove(ctx); {
		case err == nil:
			removed = append(removed, terminal.Item{Kind: r.kind, Text: r.text})
		case p.Abandon && ctx.Err() == nil:
			s.stranded = append(s.stranded, fmt.Sprintf("%s: %v", r.text, err))
		default:
			return fmt.Errorf("removing %s: %w\n%s", r.text, err, adviceOnAccess(s.name))
		}
	}
	return nil
}
