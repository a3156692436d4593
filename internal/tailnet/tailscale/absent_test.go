package tailscale_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/towline-k8s/towline/internal/tailnet"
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
		must.Succeed(t, s.Server.ExpireDevice(id))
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
