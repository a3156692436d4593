package sweep

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// hold is why debris stays: another cluster uses it, or its object may still come back.
type hold string

const (
	notHeld      hold = ""
	heldOnline   hold = "online elsewhere"
	heldRestored hold = "restored, and not yet claimed"
)

// share names our entry in a Tailscale Service. holder is the UID of an exclusive one's ProxyGroup.
func share(name, holder string) string {
	if holder == "" {
		return name
	}
	return name + "/" + holder
}

func (us identity) sharesIn(addresses []tailnet.SharedAddress) sets.Set[string] {
	shares := sets.New[string]()
	for _, address := range addresses {
		for _, owner := range address.Owners {
			if holder, ours := tailnet.HolderIn(owner, us.id); ours {
				shares.Insert(share(address.Name, holder))
			}
		}
	}
	return shares
}

func (d debris) share(us identity) string {
	holder, _ := tailnet.HolderIn(d.owner, us.id)
	return share(d.name, holder)
}

// stateOf gives the objects whose loss with the debris could not be made good.
func (c *cluster) stateOf(d debris) []client.Object {
	if d.kind == kindFleet {
		return c.fleets[d.name].state
	}
	if obj := c.precious[d.uid]; obj != nil {
		return []client.Object{obj}
	}
	return nil
}

// holdOn judges debris by the cluster and a listing. An address needs holdOnAddress.
func (c *cluster) holdOn(d debris, listed listing) hold {
	// Pods here would explain it. RemoveOrphan stops those, and looks again.
	if stored := c.fleets[d.name]; d.kind == kindFleet && !stored.hasWorkload && slices.ContainsFunc(listed.devices, stored.isOnline) {
		return heldOnline
	}
	if slices.ContainsFunc(c.stateOf(d), func(obj client.Object) bool { return kube.Unclaimed(obj) }) {
		return heldRestored
	}
	return notHeld
}

func (f *storedFleet) isOnline(device tailnet.Device) bool {
	return !device.Offline() && (f.ledger.Lists(device) || f.machineKeys.Has(device.MachineKey))
}

// holdOnAddress judges our share in a Tailscale Service. After a restore, only
// the report tells this cluster's from those of the cluster that was backed up.
func (s *sweeper) holdOnAddress(ctx context.Context, d debris, c *cluster, listed listing, r *report) (hold, error) {
	address := listed.addresses[slices.IndexFunc(listed.addresses, func(a tailnet.SharedAddress) bool { return a.Name == d.name })]
	if address.Local {
		return notHeld, nil
	}
	held := notHeld
	if r.restored && !r.claimed.Has(d.share(s.identity())) {
		// There may be thousands, so their hosts are asked for only when it matters.
		if held = heldRestored; !r.removalAsked() {
			return held, nil
		}
	}
	// Our leaving deletes no Service that has another owner.
	if len(address.Owners) > 1 {
		return held, nil
	}
	net, err := s.fleets.Tailnets(ctx, d.tailnet)
	if err != nil {
		return held, err
	}
	hosts, err := net.Hosts(ctx, d.name)
	runsElsewhere := func(device tailnet.Device) bool {
		return !device.Offline() && slices.Contains(hosts, device.ID) && !c.runsDevice(device)
	}
	if slices.ContainsFunc(listed.devices, runsElsewhere) {
		return heldOnline, nil
	}
	return held, err
}

func (c *cluster) runsDevice(device tailnet.Device) bool {
	for name, stored := range c.fleets {
		if c.runs(name) && stored.ledger.Lists(device) {
			return true
		}
	}
	return false
}

// claimInUse marks what was restored and is now asked for, so that it is swept like anything else from here on.
func (s *sweeper) claimInUse(ctx context.Context, c *cluster) error {
	// An Exposure that was restored too does not show that its object is back.
	early := func(exposure string) bool {
		return c.exposures[exposure] != nil && kube.Unclaimed(c.exposures[exposure])
	}
	var inUse []client.Object
	for name, stored := range c.fleets {
		if c.runs(name) && !early(name) {
			inUse = append(inUse, stored.state...)
		}
	}
	for _, obj := range c.precious {
		if exposure := exposureOf(obj); c.exposures[exposure] != nil && !early(exposure) {
			inUse = append(inUse, obj)
		}
	}
	return s.claim(ctx, inUse)
}

func (s *sweeper) claim(ctx context.Context, objects []client.Object) error {
	var errs []error
	for _, obj := range objects {
		errs = append(errs, kube.Claim(ctx, s.client, obj))
	}
	return errors.Join(errs...)
}

// sharesInUse are the shares in Tailscale Services that this cluster's objects ask for.
func (c *cluster) sharesInUse() sets.Set[string] {
	shares := sets.New[string]()
	for _, e := range c.exposures {
		switch shared := e.Spec.Shared; {
		case shared == nil, e.Status.Routed, kube.Unclaimed(e):
		case shared.Exclusive:
			shares.Insert(share(shared.Hostname, string(e.Spec.Source.UID)))
		default:
			shares.Insert(share(shared.Hostname, ""))
		}
	}
	return shares
}
