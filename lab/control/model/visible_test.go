package model_test

import (
	"fmt"
	"net/netip"
	"testing"

	"tailscale.com/net/tsaddr"
	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/lab/control/model"
	"github.com/towline-k8s/towline/test/must"
)

func TestADeviceIsToldOnlyOfWhatItMayReach(t *testing.T) {
	const subnet, exit = "192.168.7.0/24", "0.0.0.0/0 ::/0"
	for _, c := range []struct {
		headscale   *model.Headscale
		dst, routes string
		records     int
	}{
		{nil, model.Anyone, exit + " " + subnet, 2},
		{nil, model.Internet, exit + " " + subnet, 0},
		{nil, "svc:web", subnet, 2},
		{nil, subnet, subnet, 0},
		{&model.Headscale{}, "192.168.7.1", subnet, 0},
		{&model.Headscale{}, model.Internet, exit, 0},
		{&model.Headscale{}, "tag:k8s", "", 0},
	} {
		f := fixture{model.New(model.Config{Headscale: c.headscale}), t}
		t.Cleanup(f.Close)
		f.putWeb()
		router, client := f.join("router", proxy), f.join("client", model.KeySpec{})
		routes := append(tsaddr.ExitRoutes(), netip.MustParsePrefix(subnet))
		must.Succeed(t, f.ReportState(router.Identity, tailcfg.MapRequest{Hostinfo: &tailcfg.Hostinfo{Hostname: "router", RoutableIPs: routes}}))
		must.Succeed(t, f.ApproveRoutes(router.id, routes...))
		must.Succeed(t, f.EditPolicy(func(p *model.Policy) {
			p.Grants = []model.Grant{{Src: []string{model.Members}, Dst: []string{"tag:k8s", c.dst}, Ports: []string{"*"}}}
		}))
		seen := f.netMap(client)
		if got := fmt.Sprint(seen.Peers[0].AllowedIPs[2:]); got != "["+c.routes+"]" || len(seen.DNS.ExtraRecords) != c.records {
			t.Errorf("%+v: it is told of %s and %v", c, got, seen.DNS.ExtraRecords)
		}
	}
}
