package fleet

import (
	"context"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/towline-k8s/towline/internal/fleet/device"
	"github.com/towline-k8s/towline/internal/fleet/fleettest"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/tailscale"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/must"
)

// modelTailnet connects to a new model of Tailscale's control plane.
func modelTailnet(t *testing.T) (*control.Server, *tailnet.Tailnet) {
	server := must.Get(control.Start(control.Options{}))
	t.Cleanup(func() { must.Succeed(t, server.Close()) })
	cred := server.AddCredential(control.Credential{})
	plane := must.Get(tailscale.New(tailscale.Options{BaseURL: server.URL(), Credentials: func(context.Context) (tailscale.Credential, error) {
		return tailscale.Credential{ClientID: cred.ClientID, ClientSecret: tailnet.Secret(cred.Secret)}, nil
	}}))
	return server, tailnet.New(plane, server.URL(), 0)
}

func TestANameIsFreedWithoutAListingOfTheWholeTailnet(t *testing.T) {
	server, net := modelTailnet(t)
	server.AddOfflineDevice("left", "tag:k8s", "tag:east")
	server.AddOfflineDevice("foreign", "tag:k8s")
	server.Inject(control.Fault{Path: "/devices", Status: http.StatusGatewayTimeout,
		When: func(c control.Call) bool { return !strings.Contains(c.Query, "tags=") }})
	c := fleettest.NewBuilder(t, "").Build()
	m := New(c, c, install.Config{OwnerTag: "tag:east"}, func(context.Context, string) (*tailnet.Tailnet, error) { return net, nil }, nil)
	for name, want := range map[string]bool{"left": true, "foreign": false} {
		freed, err := m.Devices.FreeName(t.Context(), must.Get(m.Tailnets(t.Context(), "")), name)
		for tailnet.Is(err, tailnet.Unavailable) && strings.Contains(err.Error(), "has not answered yet") {
			runtime.Gosched() // On a busy machine, the first listing outlasts its readers' patience.
			freed, err = m.Devices.FreeName(t.Context(), net, name)
		}
		if _, stays := server.DeviceNamed(name); err != nil || freed != want || stays == want {
			t.Errorf("%s: freed is %t and it stays %t, with %v", name, freed, stays, err)
		}
	}
}

func TestAnotherTailnetIsToldThoughNoDeviceOfOursIsInIt(t *testing.T) {
	server, net := modelTailnet(t)
	server.AddOfflineDevice("laptop")
	for _, err := net.SomeDevices(t.Context()); err != nil; _, err = net.SomeDevices(t.Context()) {
		runtime.Gosched()
	}
	if err := device.CompareTailnet(t.Context(), net, state.Ledger{Domain: "ours.ts.net"}); !tailnet.Is(err, tailnet.WrongTailnet) {
		t.Errorf("got %v", err)
	}
}
