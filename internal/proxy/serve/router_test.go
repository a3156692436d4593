package serve

import (
	"net/netip"
	"testing"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

func TestRouterReach(t *testing.T) {
	via := "fd7a:115c:a1e0:b1a:0:7:a01:0/112"
	for _, c := range []struct {
		spec      towlinev1.Router
		dst, want string
	}{
		{towlinev1.Router{Routes: []string{"10.1.0.0/16"}}, "10.1.2.3", "10.1.2.3"},
		{towlinev1.Router{Routes: []string{"10.1.0.0/16"}}, "10.2.2.3", ""},
		{towlinev1.Router{Routes: []string{"10.1.0.0/16"}}, "192.0.2.1", ""},
		{towlinev1.Router{Routes: []string{via}}, "fd7a:115c:a1e0:b1a:0:7:a01:203", "10.1.2.3"},
		{towlinev1.Router{Routes: []string{via}}, "10.1.2.3", ""},
		{towlinev1.Router{ExitNode: true}, "192.0.2.1", "192.0.2.1"},
		{towlinev1.Router{ExitNode: true}, "2001:db8::1", "2001:db8::1"},
		{towlinev1.Router{ExitNode: true}, "10.1.2.3", ""},
		{towlinev1.Router{ExitNode: true}, "100.64.0.1", ""},
		{towlinev1.Router{ExitNode: true}, "169.254.1.1", ""},
		{towlinev1.Router{ExitNode: true}, "64:ff9b::192.0.2.1", "64:ff9b::c000:201"},
		{towlinev1.Router{ExitNode: true}, "64:ff9b::10.1.2.3", ""},
		{towlinev1.Router{ExitNode: true}, "64:ff9b:1::10.1.2.3", ""},
		{towlinev1.Router{ExitNode: true}, "::ffff:192.0.2.1", ""},
		{towlinev1.Router{}, "192.0.2.1", ""},
		{towlinev1.Router{ExitNode: true}, "fd7a:115c:a1e0:b1a:0:7:a01:203", ""},
		{towlinev1.Router{ExitNode: true, Routes: []string{"10.1.0.0/16"}}, "10.1.2.3", "10.1.2.3"},
	} {
		routing, err := parseRouting(&c.spec)
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		if target, ok := newRoutable(routing.Routes).target(netip.MustParseAddr(c.dst)); ok {
			got = target.String()
		}
		if got != c.want {
			t.Errorf("%+v sends %s to %q, want %q", c.spec, c.dst, got, c.want)
		}
	}
}
