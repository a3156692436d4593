package tailscale_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/tailscale"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/must"
)

func TestAnAbsentFieldIsNotFalse(t *testing.T) {
	for _, tt := range []struct {
		omit string
		want func(tailnet.Device) bool
	}{
		{"authorized", func(d tailnet.Device) bool { return d.Authorized }},
		{"keyExpiryDisabled", func(d tailnet.Device) bool { return !d.Expired }},
		{"connectedToControl lastSeen", func(d tailnet.Device) bool { return d.OnlineUnknown && !d.Online }},
		{"connectedToControl", func(d tailnet.Device) bool { return !d.OnlineUnknown && !d.Online }},
	} {
		s := startServer(t)
		id := s.AddOfflineDevice("web", "tag:k8s").ID
		must.Succeed(t, s.ExpireDevice(id))
		s.SetDialect(control.Dialect{Omit: strings.Fields(tt.omit)})
		if device := must.Get(s.Connect(t).Device(t.Context(), id)); !tt.want(device) {
			t.Errorf("without %s, the device is %+v", tt.omit, device)
		}
	}
}

func TestANewTailnetMayLeaveOutItsEmptyLists(t *testing.T) {
	s := startServer(t)
	s.SetDialect(control.Dialect{OmitEmpty: true})
	c := s.Connect(t)
	must.Succeed(t, errOf(c.Keys(t.Context())))
	must.Succeed(t, errOf(c.SharedAddresses(t.Context())))
	wantError(t, errOf(c.Devices(t.Context())), tailnet.Unavailable, "cannot list")
}

func TestOurOwnKeysAreListedWhereAllMayNotBe(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusBadRequest} {
		s := startServer(t)
		s.Inject(control.Fault{Status: status, When: func(c control.Call) bool { return c.Query == "all=true" }})
		c := s.Connect(t)
		minted := must.Get(c.MintKey(t.Context(), keyRequest))
		if keys, err := c.Keys(t.Context()); err != nil || len(keys) != 1 || keys[0].ID != minted.ID {
			t.Errorf("after a %d, the keys are %v, %v", status, keys, err)
		}
	}
}

func TestAHeldTagIsGivenAloneOrIfOwned(t *testing.T) {
	s := startServer(t)
	c, both := s.Connect(t), tailnet.KeyRequest{Tags: []string{control.OperatorTag, "tag:k8s"}}
	must.Succeed(t, errOf(c.MintKey(t.Context(), tailnet.KeyRequest{Tags: []string{control.OperatorTag}})))
	wantError(t, errOf(c.MintKey(t.Context(), both)), tailnet.Invalid, "must own itself")
	must.Succeed(t, s.DefineTags(control.OperatorTag))
	must.Succeed(t, errOf(c.MintKey(t.Context(), both)))
}

func TestRoutesThatAreLeftOutAreAskedFor(t *testing.T) {
	s, route := startServer(t), netip.MustParsePrefix("192.0.2.0/24")
	id := s.AddOfflineDevice("router", "tag:k8s").ID
	must.Succeed(t, s.ApproveRoutes(id, route))
	s.Inject(control.Fault{Path: "/device/" + id, Body: fmt.Sprintf(`{"nodeId": %q}`, id)})
	cred := s.AddCredential(control.Credential{Scopes: []string{control.ScopeDevices, control.ScopeRoutes + ":read"}})
	net := tailnet.New(s.client(t, tailscale.Options{Credentials: fixed(cred)}), "", 0)
	narrow, routes := tailnet.New(s.client(t, tailscale.Options{}), "", 0), []netip.Prefix{route}
	for name, listed := range map[string]tailnet.Device{
		"both absent":     must.Get(net.Device(t.Context(), id)),
		"approved absent": {ID: id, AdvertisedRoutes: routes, RoutesUnknown: true},
		"both empty":      {ID: id},
	} {
		device, err := net.WithRoutes(t.Context(), listed, route)
		if err != nil || device.RoutesUnknown || !slices.Equal(device.ApprovedRoutes, routes) {
			t.Errorf("%s: got %+v, %v", name, device, err)
		}
		device, err = narrow.WithRoutes(t.Context(), listed, route)
		if wantError(t, err, tailnet.Forbidden, `scope "devices:routes:read"`); device.RoutesUnknown != listed.RoutesUnknown {
			t.Errorf("%s: without the scope, got %+v", name, device)
		}
	}
	must.Succeed(t, errOf(narrow.WithRoutes(t.Context(), tailnet.Device{ID: id, AdvertisedRoutes: routes, ApprovedRoutes: routes}, route)))
}

func TestDevicesAreFoundWhetherOrNotTheServerFilters(t *testing.T) {
	s := startServer(t)
	s.AddOfflineDevice("web", "tag:k8s")
	s.AddOfflineDevice("laptop")
	c := s.client(t, tailscale.Options{})
	count := func(filter tailnet.DeviceFilter) int { return len(must.Get(c.FindDevices(t.Context(), filter))) }
	s.SetDialect(control.Dialect{OmitEmpty: true})
	for filter, want := range map[tailnet.DeviceFilter]int{{Tag: "tag:k8s"}: 1, {FQDN: "laptop." + s.Domain()}: 1, {Tag: "tag:prod"}: 0} {
		if got := count(filter); got != want {
			t.Errorf("%+v finds %d devices, want %d", filter, got, want)
		}
	}
	s.Inject(control.Fault{Status: http.StatusBadRequest, When: func(c control.Call) bool { return strings.Contains(c.Query, "tags=") }})
	if got := count(tailnet.DeviceFilter{Tag: "tag:k8s"}); got != 2 {
		t.Errorf("a filter that is refused finds %d devices", got)
	}
}
