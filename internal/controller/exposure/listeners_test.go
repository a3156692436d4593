package exposure

import (
	"slices"
	"testing"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/controller/fleet"
	"github.com/towline-k8s/towline/internal/wire"
)

func TestTheClaimListsTheListenersPorts(t *testing.T) {
	tcp := []towlinev1.Listener{{Protocol: towlinev1.ListenHTTPS, Port: 8443}, {Protocol: towlinev1.ListenPassthrough, Port: 8443}, {Protocol: towlinev1.ListenTCP, Port: 22}}
	for name, tc := range map[string]struct {
		site towlinev1.HTTP
		want []uint16
	}{
		"routes":    {towlinev1.HTTP{Plain: towlinev1.PlainRedirect}, []uint16{443, 80}},
		"listeners": {towlinev1.HTTP{Routing: &towlinev1.Routing{Listeners: tcp}}, []uint16{8443, 22}},
		"with UDP":  {towlinev1.HTTP{Routing: &towlinev1.Routing{Listeners: append(tcp, towlinev1.Listener{Protocol: towlinev1.ListenUDP, Port: 53})}}, nil},
	} {
		e := &towlinev1.Exposure{Spec: towlinev1.ExposureSpec{Shared: &towlinev1.Shared{}, HTTP: &tc.site}}
		p := &pass{reconciler: &reconciler{fleets: &fleet.Manager{}}, exposure: e}
		if got := p.wantedClaim().TCPPorts; !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

func TestAnOlderProxyServesOnlyWhatRoutesSay(t *testing.T) {
	if got := outdated(wire.Entry{Serving: true}, &towlinev1.HTTP{}); got.Serving || !got.Problem.Blocks() {
		t.Errorf("with no routes it counts as %+v", got)
	}
	if got := outdated(wire.Entry{Serving: true}, &towlinev1.HTTP{Routes: make([]towlinev1.Route, 1)}); !got.Serving || got.Problem == nil || got.Problem.Blocks() {
		t.Errorf("with routes it counts as %+v", got)
	}
}
