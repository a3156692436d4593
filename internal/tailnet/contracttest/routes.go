package contracttest

import (
	"net/netip"

	"tailscale.com/net/tsaddr"

	"github.com/towline-k8s/towline/internal/tailnet"
)

func sharedByPinning(r *run) {
	first := r.claim(r.Plane, r.claimBy("a"))
	r.addDevice("group-0", tailnet.HostRoute(first.Addresses[0]))

	claim := r.claimBy("b")
	claim.Address = first.Addresses[0]
	wantEqual(r, "the other cluster's addresses", r.claim(r.otherCluster(), claim).Addresses, first.Addresses)

	claim.Name = r.Prefix + "another"
	r.wantRefused("pinning another name's address", claim, tailnet.NoAddress)
	claim.Address = r.device(r.addDevice("laptop")).Addresses[0]
	r.wantRefused("pinning a device's address", claim, tailnet.NoAddress)
}

func foreignRoute(r *run) {
	taken := r.Range.Addr().Next()
	router := r.addDevice("router", append(tsaddr.ExitRoutes(), tailnet.HostRoute(taken))...)
	wantEqual(r, "addresses", r.claim(r.Plane, r.claimBy("a")).Addresses, []netip.Addr{taken.Next()})

	another := r.claimBy("a")
	another.Name = r.Prefix + "another"
	r.wantRefused("a claim in a full range", another, tailnet.NoAddress)
	r.release(r.Plane, "a")
	r.claim(r.Plane, another)

	restored := r.claimBy("a")
	restored.Replica = func(device tailnet.Device) bool { return device.ID == router }
	wantEqual(r, "addresses when the route is the claimant's own", r.claim(r.Plane, restored).Addresses, []netip.Addr{taken})
}
