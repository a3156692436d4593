package faults_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"tailscale.com/types/key"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/test/faults/plan"
)

// identities are the devices and addresses at the start of a round, and the causes since then for which they may change.
type identities struct {
	// known maps a state Secret's name to its device's ID, and a Tailscale Service's to its addresses.
	known map[string]string
	// allowed has patterns of the names that may get a new identity.
	allowed []string
	// inMemory has the state Secrets that were deleted. Each identity lasts only as long as its keeper runs.
	inMemory map[string]keeper
	// moved has the objects that changed their place.
	moved map[string]bool
	// seemTwice has the machines for which a second session proves nothing.
	seemTwice map[key.MachinePublic]bool
}

// keeper is the Pod that runs a device for an object.
type keeper struct{ pod, object string }

func (w *world) readIdentities(ctx context.Context) (*identities, error) {
	var secrets corev1.SecretList
	if err := w.cluster.Client.List(ctx, &secrets, client.InNamespace(w.cluster.Namespace), client.HasLabels{names.LabelFleet}); err != nil {
		return nil, err
	}
	known := map[string]string{}
	for _, secret := range secrets.Items {
		if id := wire.NodeID(&secret); id != "" {
			known[secret.Name] = id
		}
	}
	for _, service := range w.tailnet.Services() {
		known[service.Name] = fmt.Sprint(service.Addrs)
	}
	routes, err := w.routedAddresses(ctx)
	if err != nil {
		return nil, err
	}
	for name, route := range routes {
		known[name] = route.String()
	}
	return &identities{known: known, inMemory: map[string]keeper{}, moved: map[string]bool{}, seemTwice: map[key.MachinePublic]bool{}}, nil
}

// routedAddresses gives the shared addresses that are routes, under the names that they would have as Tailscale Services.
func (w *world) routedAddresses(ctx context.Context) (map[string]netip.Prefix, error) {
	var list towlinev1.ExposureList
	err := w.cluster.Client.List(ctx, &list)
	routes := map[string]netip.Prefix{}
	for _, e := range list.Items {
		if _, address, routed := e.RoutedName(); routed {
			routes["svc:"+e.Spec.Shared.Hostname] = netip.MustParsePrefix(address + "/32")
		}
	}
	return routes, err
}

// ofObject is the pattern for all of an object's identities.
func ofObject(o plan.Object) string { return "*" + o.Name + "*" }

func (ids *identities) allow(pattern string) { ids.allowed = append(ids.allowed, pattern) }

// allowFor notes what an edit gives up. A device outlasts a new name or tag and a move
// into or out of the pool, and an address a move to another group.
func (ids *identities) allowFor(e plan.Edit) {
	before, after := len(e.From.Devices()), len(e.To.Devices())
	switch {
	case before > 0 && after == 0:
		ids.allow("ts-" + ofObject(e.From))
	case after < before:
		ids.allow(names.Replica(ofObject(e.From), after))
	case e.From.Shared() && (!e.To.Shared() || e.From.Hostname() != e.To.Hostname()):
		ids.allow(serviceName(e.From))
	}
	if e.From.Place != e.To.Place {
		ids.moved[e.To.Name] = true
	}
}

// checkIdentitiesKept compares those that exist before and after a round. Whether the right ones exist is for checkSettled.
func (r *run) checkIdentitiesKept(ctx context.Context) error {
	now, err := r.readIdentities(ctx)
	if err != nil {
		return err
	}
	var lost []error
	for name, was := range r.identities.known {
		if is := now.known[name]; is != "" && is != was && !r.mayChange(name) {
			lost = append(lost, fmt.Errorf("%s was %s and is %s", name, was, is))
		}
	}
	return errors.Join(lost...)
}

func (r *run) mayChange(name string) bool {
	ids := r.identities
	if k, ok := ids.inMemory[name]; ok && (r.traffic.wasTouched(k.pod) || ids.moved[k.object]) {
		return true
	}
	return slices.ContainsFunc(ids.allowed, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // The patterns have nothing special but stars.
		return matches
	})
}

// checkNoneRanTwice judges the overlaps since it last did, also those of devices that have been deleted since.
func (r *run) checkNoneRanTwice() error {
	overlaps := r.tailnet.Overlaps()
	twice := slices.DeleteFunc(overlaps[r.overlapsJudged:], func(machine key.MachinePublic) bool { return r.identities.seemTwice[machine] })
	r.overlapsJudged = len(overlaps)
	if len(twice) > 0 {
		return fmt.Errorf(
			"the machines %v ran in two places at once; of the devices that exist, %v have ever done so", twice, r.tailnet.RanTwice())
	}
	return nil
}
