package tsinternal

import (
	"net/netip"
	"slices"
	"sync"
	"testing"

	"tailscale.com/ipn"

	"github.com/towline-k8s/towline/lab/control/fault"
	"github.com/towline-k8s/towline/test/must"
)

func TestAnUpdateThatArrivesLateUndoesNoNewerOne(t *testing.T) {
	control := startControl(t)
	s := startServer(t, control, "router", nil)
	route := netip.MustParsePrefix("192.0.2.0/24")
	advertised := func() bool {
		device, _ := control.DeviceNamed("router")
		return slices.Contains(device.AdvertisedRoutes, route)
	}
	eventually(t, "the device has sent its endpoints", func() bool {
		device, _ := control.DeviceNamed("router")
		return len(device.Endpoints) > 0
	})

	held := make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	defer release()
	late := control.Inject(fault.Fault{Path: "/machine/map", Times: 1, Before: func(fault.Call) { <-held }})
	sent := make(chan error, 1)
	go func() { sent <- s.SendUpdate(t.Context()) }()
	eventually(t, "an update is held", func() bool { return late.Hits() == 1 })

	must.Get(s.EditPrefs(&ipn.MaskedPrefs{AdvertiseRoutesSet: true, Prefs: ipn.Prefs{AdvertiseRoutes: []netip.Prefix{route}}}))
	// If the held update is one of the library's own, the route waits behind it.
	eventually(t, "another update passes it", func() bool { return advertised() || len(sent) > 0 })
	release()
	must.Succeed(t, <-sent)
	eventually(t, "the control plane has the route", advertised)
}
