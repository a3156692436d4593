package exposure

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/reason"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// disputeInterval, plus up to as much again, is how long another cluster's
// tags or ports are left alone, so that two that disagree do not write in a loop.
const disputeInterval = 5 * time.Minute

// serviceAddresses are shared addresses that the control plane keeps and names, as Services.
type serviceAddresses struct {
	fleets *fleet.Manager
	net    *tailnet.Tailnet
	claims *sync.Map // Exposure name to lastClaim
}

// lastClaim is the claim that was last written or confirmed for an Exposure.
type lastClaim struct {
	claim string
	// result is how the control plane stored it, perhaps in another order.
	result tailnet.SharedAddress
	hold   time.Time
}

// Ensure claims the Service, and keeps the claim in place: the listing
// shows when it was deleted or our entry was overwritten.
func (s serviceAddresses) Ensure(ctx context.Context, in input) (identity, *towlinev1.Problem, error) {
	had := identity{fqdn: serviceName(in), addresses: in.previous.Addresses, published: in.previous.Published}
	if len(had.addresses) == 0 && len(in.replicas.Running()) == 0 {
		return had, nil, nil // A first claim waits for the group.
	}
	address, err := s.claim(ctx, in)
	switch {
	case err == nil:
		claimed := identity{fqdn: had.fqdn, published: had.published}
		for _, addr := range address.Addresses {
			claimed.addresses = append(claimed.addresses, addr.String())
		}
		return claimed, s.net.CheckQuota(), nil
	case len(had.addresses) > 0 && !lostAddress(address, err):
		return had, notice(err), nil
	}
	return identity{fqdn: had.fqdn}, nil, err
}

// Confirm has nothing to check, as a replica knows whether it hosts a Service.
func (serviceAddresses) Confirm(context.Context, input, identity) (confirmation, error) {
	return confirmation{}, nil
}

func (s serviceAddresses) Release(ctx context.Context, in input) error {
	return releaseClaim(ctx, s.fleets, s.net, in)
}

// serviceName is in the domain of the running replicas. With none, a Service that exists keeps its name.
func serviceName(in input) string {
	if running := in.replicas.Running(); len(running) > 0 {
		return in.exposure.Spec.Shared.Hostname + "." + running[0].Domain()
	}
	if len(in.previous.Addresses) == 0 {
		return ""
	}
	return in.previous.FQDN
}

// lostAddress reports whether a failed claim shows that the address is no
// longer ours. An outage or a bad credential says nothing about it.
func lostAddress(seen tailnet.SharedAddress, err error) bool {
	return tailnet.Is(err, tailnet.Foreign) || tailnet.Is(err, tailnet.NameTaken) || tailnet.Is(err, tailnet.QuotaReached) ||
		(tailnet.Is(err, tailnet.Invalid) && seen.Name == "")
}

// claim returns the address. On failure it returns the address as last seen, if it was.
func (s serviceAddresses) claim(ctx context.Context, in input) (tailnet.SharedAddress, error) {
	e := in.exposure
	claim := wantedClaim(e.Spec, s.fleets.OperatorID)
	key := fmt.Sprint(claim)
	seen, found, _ := s.net.SeenAddresses.Get(ctx, claim.Name)
	if found && slices.Contains(seen.Owners, claim.OwnerKey()) {
		has := func(tags []string, ports []uint16) bool {
			return slices.Equal(seen.Tags, tags) && slices.Equal(seen.TCPPorts, ports)
		}
		stored, _ := s.claims.Load(e.Name)
		last, _ := stored.(lastClaim)
		if has(claim.Tags, claim.TCPPorts) || (last.claim == key && has(last.result.Tags, last.result.TCPPorts)) {
			return seen, nil
		}
		if len(seen.Owners) > 1 && last.claim == key && time.Now().Before(last.hold) {
			return seen, &towlinev1.Problem{Reason: reason.SharedAddressDisputed, Message: fmt.Sprintf(
				"another cluster serves %q with tags %s and ports %v: give it the same tags and ports in every cluster",
				claim.Name, strings.Join(seen.Tags, ","), seen.TCPPorts)}
		}
	}

	err := s.fleets.Pacer.Do("claim/"+e.Spec.Tailnet+"/"+key, func() error {
		if err := s.fleets.Devices.CheckTailnet(ctx, s.net, e.Spec.Fleet, !found && len(in.previous.Addresses) > 0); err != nil {
			return err
		}
		if _, err := s.fleets.Devices.FreeName(ctx, s.net, claim.Name); err != nil {
			return err
		}
		address, err := s.net.Claim(ctx, claim)
		if err == nil {
			seen = address
			s.net.SeenAddresses.Put(address)
			hold := s.fleets.Scale.Of(disputeInterval + rand.N(disputeInterval))
			s.claims.Store(e.Name, lastClaim{key, address, time.Now().Add(hold)})
		}
		return err
	})
	return seen, err
}

func wantedClaim(spec towlinev1.ExposureSpec, operatorID string) tailnet.Claim {
	claim := tailnet.Claim{Name: spec.Shared.Hostname, Owner: operatorID, Tags: spec.Shared.Tags}
	if spec.Shared.Exclusive {
		claim.Exclusive = tailnet.Holder{Name: spec.Source.Name, UID: string(spec.Source.UID)}
	}
	// A Service can list only TCP ports, so one with UDP lists none.
	if spec.HTTP != nil && len(spec.HTTP.Ports(corev1.ProtocolUDP)) == 0 {
		claim.TCPPorts = spec.HTTP.Ports(corev1.ProtocolTCP)
	}
	return claim
}

func releaseClaim(ctx context.Context, fleets *fleet.Manager, net *tailnet.Tailnet, in input) error {
	claim := wantedClaim(in.exposure.Spec, fleets.OperatorID)
	err := fleets.Pacer.Do("release/"+in.exposure.Name, func() error {
		defer net.SeenAddresses.Drop(claim.Name)
		return net.Release(ctx, claim.Name, claim.OwnerKey())
	})
	// A credential that never got the address must not block deletion.
	if tailnet.Denied(err) && len(in.previous.Addresses) == 0 {
		return nil
	}
	return err
}
