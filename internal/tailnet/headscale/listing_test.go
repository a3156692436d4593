package headscale_test

import (
	"context"
	"flag"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/headscale"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/lab/control/model"
	"github.com/towline-k8s/towline/test/must"
)

var listingTime = flag.Duration("listing-time", 5*time.Second, "how long a slow listing of nodes takes")

func TestClaimsShareASlowListing(t *testing.T) {
	t.Parallel()
	server := must.Get(control.Start(control.Options{Headscale: &model.Headscale{Version: "v0.29.2", APIKey: "key"}}))
	t.Cleanup(func() { must.Succeed(t, server.Close()) })
	server.AddOfflineDevice("laptop")
	server.SetDialect(control.Dialect{TimePerDevice: *listingTime})
	config := headscale.Config{Hosting: tailnet.Hosting{Range: netip.MustParsePrefix("100.100.0.0/24")}}
	net := must.Get(config.Connect(headscale.Options{
		URL: server.URL(), APIKey: func(context.Context) (tailnet.Secret, error) { return "key", nil },
	}))
	for i := range 20 {
		must.Get(net.Claim(t.Context(), tailnet.Claim{Name: fmt.Sprint("web", i), Owner: "a"}))
	}
	listings := 0
	for _, call := range server.Calls() {
		if strings.HasSuffix(call.Path, "/node") {
			listings++
		}
	}
	if listings != 1 {
		t.Errorf("20 claims took %d listings", listings)
	}
}
