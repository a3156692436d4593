package contracttest

import (
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/towline-k8s/towline/internal/tailnet"
)

func (r *run) claimBy(owner string) tailnet.Claim {
	return tailnet.Claim{Name: r.site, Owner: owner, Tags: slices.Compact([]string{r.OtherTag, r.Tag}), TCPPorts: []uint16{443, 80}}
}

func (r *run) addresses(plane tailnet.ControlPlane) []tailnet.SharedAddress {
	return own(r, plane.SharedAddresses, func(a tailnet.SharedAddress) string { return a.Name })
}

// onlyAddress ends the Case unless it has made exactly one.
func (r *run) onlyAddress() tailnet.SharedAddress {
	addresses := r.addresses(r.Plane)
	if len(addresses) != 1 {
		r.must(fmt.Errorf("got %+v, want one address", addresses))
	}
	return addresses[0]
}

func (r *run) claim(plane tailnet.ControlPlane, claim tailnet.Claim) tailnet.SharedAddress {
	got, err := plane.Claim(r.ctx, claim)
	r.must(err)
	if len(got.Addresses) == 0 || !got.Addresses[0].Is4() {
		r.must(fmt.Errorf("addresses %v do not begin with IPv4", got.Addresses))
	}
	return got
}

// claimAndExpect claims, and checks the reply and the listing against want.
func (r *run) claimAndExpect(plane tailnet.ControlPlane, claim tailnet.Claim, want tailnet.SharedAddress) {
	wantEqual(r, "claimed address", r.claim(plane, claim), want)
	r.wantListed("listing", plane, want)
}

func (r *run) wantListed(what string, plane tailnet.ControlPlane, want ...tailnet.SharedAddress) {
	wantEqual(r, what, r.addresses(plane), want)
}

func (r *run) wantRefused(what string, claim tailnet.Claim, kind tailnet.Kind) {
	_, err := r.Plane.Claim(r.ctx, claim)
	r.wantKind(what, err, kind)
}

func (r *run) release(plane tailnet.ControlPlane, owner string) {
	r.must(plane.Release(r.ctx, r.site, owner))
}

func claimLifecycle(r *run) {
	claim := r.claimBy("a")
	want := tailnet.SharedAddress{Name: r.site, Addresses: r.claim(r.Plane, claim).Addresses,
		Tags: claim.Tags, TCPPorts: claim.TCPPorts, Owners: []string{"a"}, Local: !r.Plane.Capabilities().Services}
	r.claimAndExpect(r.Plane, claim, want)

	claim.Tags, claim.TCPPorts = []string{r.Tag}, nil
	want.Tags, want.TCPPorts = claim.Tags, nil
	r.claimAndExpect(r.Plane, claim, want)

	r.release(r.Plane, "a")
	r.release(r.Plane, "a")
	r.wantListed("listing after release", r.Plane)
}

func sharedOwnership(r *run) {
	other, want := r.otherCluster(), r.claim(r.Plane, r.claimBy("b"))
	want.Owners = []string{"b", "a"}
	r.claimAndExpect(other, r.claimBy("a"), want)
	r.claimAndExpect(r.Plane, r.claimBy("b"), want)

	r.release(r.Plane, "stranger")
	r.wantListed("after a stranger's release", r.Plane, want)

	r.release(r.Plane, "b")
	want.Owners = []string{"a"}
	r.wantListed("after the creator's release", r.Plane, want)

	r.release(other, "a")
	r.wantListed("after the last release", r.Plane)
}

func foreignAddress(r *run) {
	r.must(r.AddForeignAddress(r.ctx, r.site))
	before := r.onlyAddress()
	wantEqual(r, "owners", before.Owners, nil)
	r.wantRefused("claiming a foreign address", r.claimBy("a"), tailnet.Foreign)
	r.release(r.Plane, "a")
	r.wantListed("foreign address", r.Plane, before)
}

// exclusiveLifecycle is all that holds where the control plane stores no owners.
func exclusiveLifecycle(r *run) {
	claim := r.claimBy("a")
	claim.Exclusive = tailnet.Holder{Name: "api", UID: "1"}
	wantEqual(r, "owners", r.claim(r.Plane, claim).Owners, []string{claim.OwnerKey()})
	r.release(r.Plane, claim.OwnerKey())
	r.wantListed("listing after release", r.Plane)
}

func exclusiveClaim(r *run) {
	shared, claim, sibling, namesake := r.claimBy("a"), r.claimBy("a"), r.claimBy("a"), r.claimBy("b")
	claim.Exclusive = tailnet.Holder{Name: "api", UID: "1"}
	sibling.Exclusive, namesake.Exclusive = tailnet.Holder{Name: "other", UID: "2"}, tailnet.Holder{Name: "api", UID: "3"}
	want := r.claim(r.Plane, claim)
	wantEqual(r, "owners", want.Owners, []string{claim.OwnerKey()})
	r.claimAndExpect(r.otherCluster(), claim, want)

	for _, other := range []tailnet.Claim{shared, r.claimBy("b"), sibling, namesake} {
		r.wantRefused("claiming what another holds exclusively", other, tailnet.Foreign)
		r.release(r.Plane, other.OwnerKey())
	}
	r.wantListed("after the others' tries", r.Plane, want)

	claim.Exclusive.UID = "restored"
	want.Owners = []string{claim.OwnerKey()}
	r.claimAndExpect(r.otherCluster(), claim, want)
	r.release(r.Plane, claim.OwnerKey())
	r.wantListed("listing after release", r.Plane)

	r.claim(r.Plane, shared)
	r.wantRefused("an exclusive claim on what is shared", claim, tailnet.Foreign)
}

func noHosts(r *run) {
	for _, when := range []string{"before the claim", "after the claim"} {
		hosts, err := r.Plane.Hosts(r.ctx, r.site)
		r.must(err)
		wantEqual(r, "hosts "+when, hosts, nil)
		r.claim(r.Plane, r.claimBy("a"))
	}
}

func nameOfDevice(r *run) {
	id := r.addDevice("web")
	r.wantRefused("claiming a device's name", r.claimBy("a"), tailnet.NameTaken)
	r.release(r.Plane, "a")

	r.must(r.Plane.DeleteDevice(r.ctx, id))
	r.claim(r.Plane, r.claimBy("a"))
}

// concurrentClaims uses one client. Between clients, an entry may be lost
// until its owner next claims.
func concurrentClaims(r *run) {
	owners := []string{"a", "b", "c", "d", "e", "f"}
	var claims, releases errgroup.Group
	for _, owner := range owners {
		claims.Go(func() error {
			_, err := r.Plane.Claim(r.ctx, r.claimBy(owner))
			return err
		})
	}
	r.must(claims.Wait())
	wantEqual(r, "owners", slices.Sorted(slices.Values(r.onlyAddress().Owners)), owners)

	for _, owner := range owners {
		releases.Go(func() error { return r.Plane.Release(r.ctx, r.site, owner) })
	}
	r.must(releases.Wait())
	r.wantListed("listing after release", r.Plane)
}
