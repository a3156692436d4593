package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/device"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// Deleting an install's namespace takes its operator, its ID and its ledgers. What remains are
// the Exposures, which their finalizers hold, and all that is outside the namespace.

// Remains names the namespaces to which Exposures, or the chart's cluster-wide objects, belong.
func Remains(ctx context.Context, c client.Reader) ([]string, error) {
	var exposures towlinev1.ExposureList
	var bindings rbacv1.ClusterRoleBindingList
	var classes networkingv1.IngressClassList
	err := errors.Join(kube.IgnoreAbsent(c.List(ctx, &exposures)), c.List(ctx, &bindings, chartLabels), c.List(ctx, &classes, chartLabels))
	if err != nil {
		return nil, fmt.Errorf("looking for what an install has left: %w", err)
	}
	found := sets.New[string]()
	for _, e := range exposures.Items {
		found.Insert(e.Namespace)
	}
	for _, binding := range bindings.Items {
		for _, subject := range binding.Subjects {
			found.Insert(subject.Namespace)
		}
	}
	for _, class := range classes.Items {
		found.Insert(class.Annotations["meta.helm.sh/release-namespace"])
	}
	return sets.List(found.Delete("")), nil
}

// checkRemains makes sure that something remains of the namespace's install, and that no other install shares it.
func (in *inventory) checkRemains(ctx context.Context) error {
	namespaces, err := Remains(ctx, in.client)
	if err != nil {
		return err
	}
	if !slices.Contains(namespaces, in.namespace) {
		return fmt.Errorf("namespace %s has no install of Towline: %w", in.namespace, ErrNothingInstalled)
	}
	for _, other := range namespaces {
		err := in.client.Get(ctx, client.ObjectKey{Namespace: other, Name: names.IDSecret}, &corev1.Secret{})
		if err == nil {
			return fmt.Errorf("namespace %s holds another install, which uses the same CRDs and objects: remove it first", other)
		} else if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("looking for an install in namespace %s: %w", other, err)
		}
	}
	return nil
}

// sighting is a device as a status shows it or a spec asks for it. That is no proof, and counts only where the ledgers are lost.
type sighting struct {
	tailnet, name string
	// addresses is empty for a device that no status shows.
	addresses []string
	// trusted says that the user takes the name alone for proof.
	trusted bool
}

func (s sighting) String() string {
	return fmt.Sprintf("device %s (%s)", s.name, cmp.Or(strings.Join(s.addresses, ", "), "address unknown"))
}

// is never takes a person's device.
func (s sighting) is(d tailnet.Device, listed []tailnet.Device) bool {
	if len(d.Tags) == 0 || d.Name != s.name || s.ambiguous(listed) {
		return false
	}
	shown := func(addr netip.Addr) bool { return slices.Contains(s.addresses, addr.String()) }
	return len(s.addresses) == 0 || slices.ContainsFunc(d.Addresses, shown)
}

// ambiguous reports whether the name is all that is known, and another cluster's device may have it.
// A device with a suffix after the name shows that two have asked for it.
func (s sighting) ambiguous(listed []tailnet.Device) bool {
	return len(s.addresses) == 0 && slices.ContainsFunc(listed, func(d tailnet.Device) bool {
		return strings.HasPrefix(d.Name, s.name+"-") || d.Name == s.name && !s.trusted
	})
}

func (in *inventory) readSightings(ctx context.Context) error {
	if !in.orphaned {
		return nil
	}
	var groups tsv1.ProxyGroupList
	var connectors tsv1.ConnectorList
	var recorders tsv1.RecorderList
	var relays tsv1.PeerRelayList
	for _, list := range []client.ObjectList{&groups, &connectors, &recorders, &relays} {
		if err := in.client.List(ctx, list); kube.IgnoreAbsent(err) != nil {
			return fmt.Errorf("reading which devices the install had: %w", err)
		}
	}
	for _, e := range in.exposures {
		for _, d := range e.Status.Devices {
			in.sight(e.Spec.Tailnet, d.FQDN, d.Addresses)
		}
	}
	for _, group := range groups.Items {
		for _, d := range group.Status.Devices {
			in.sight(group.Spec.Tailnet, d.Hostname, d.TailnetIPs)
		}
		// It lists only running replicas, and the operator may have seen them stop.
		if size := state.GroupSize(&group); len(group.Status.Devices) < size {
			in.expect(group.Spec.Tailnet, cmp.Or(group.Spec.HostnamePrefix, group.Name), size)
		}
	}
	for _, connector := range connectors.Items {
		for _, d := range connector.Status.Devices {
			in.sight(connector.Spec.Tailnet, d.Hostname, d.TailnetIPs)
		}
	}
	for _, recorder := range recorders.Items {
		for _, d := range recorder.Status.Devices {
			in.sight(recorder.Spec.Tailnet, d.Hostname, d.TailnetIPs)
		}
	}
	for _, relay := range relays.Items {
		in.expect(relay.Spec.Tailnet, cmp.Or(relay.Spec.HostnamePrefix, relay.Name), int(ptr.Deref(relay.Spec.Replicas, 1)))
	}
	return nil
}

// sight keeps the first sighting of each name.
func (in *inventory) sight(tailnetName, hostname string, addresses []string) {
	name := tailnet.FirstLabel(hostname)
	if name != "" && !slices.ContainsFunc(in.sightings, func(s sighting) bool { return s.tailnet == tailnetName && s.name == name }) {
		in.sightings = append(in.sightings, sighting{tailnetName, name, addresses, in.trustNames})
	}
}

func (in *inventory) expect(tailnetName, prefix string, replicas int) {
	for ordinal := range min(replicas, fleet.MaxReplicas) {
		in.sight(tailnetName, names.Replica(prefix, ordinal), nil)
	}
}

func (in *inventory) sighted(name string, d tailnet.Device, listed []tailnet.Device) bool {
	return slices.ContainsFunc(in.sightings, func(s sighting) bool { return s.tailnet == name && s.is(d, listed) })
}

// ambiguousIn describes the devices that cannot be told from another cluster's.
func (in *inventory) ambiguousIn(name string, listed []tailnet.Device) (found []string) {
	for _, s := range in.sightings {
		if s.tailnet == name && s.ambiguous(listed) {
			found = append(found, fmt.Sprintf("device %s, or one with a suffix after that name (see --trust-names)", s.name))
		}
	}
	return found
}

// compareDomain stands in for the ledgers' check that a credential is for the install's tailnet.
func (in *inventory) compareDomain(ctx context.Context, net *tailnet.Tailnet, name string) error {
	for _, e := range in.exposures {
		if in.orphaned && e.Spec.Tailnet == name && e.Status.FQDN != "" && !e.Status.Routed {
			return device.CompareTailnet(ctx, net, state.Ledger{Tailnet: name, Domain: tailnet.DomainOf(e.Status.FQDN)})
		}
	}
	return nil
}

// addressesOfUnknownOwner describes the Tailscale Services in which an install that has lost its ID may have a share.
// Even a sole owner may be another cluster, as the operator may have released its own entry before it was stopped.
func (in *inventory) addressesOfUnknownOwner(ctx context.Context, net *tailnet.Tailnet, name string) (found []string, err error) {
	hostnames := in.sharedHostnames(name)
	if in.id != "" || len(hostnames) == 0 {
		return nil, nil
	}
	addresses, err := net.SharedAddresses(ctx)
	for _, address := range addresses {
		if slices.Contains(hostnames, address.Name) && len(address.Owners) > 0 {
			var owners []string
			for _, key := range address.Owners {
				id, _, _ := strings.Cut(key, "/")
				owners = append(owners, id)
			}
			found = append(found, fmt.Sprintf("Tailscale Service svc:%s (owned by %s)", address.Name, strings.Join(owners, ", ")))
		}
	}
	return found, err
}
