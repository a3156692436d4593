package sweep

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/fleet/state"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/tailnet"
)

// refusingPlane is a findingPlane that may refuse its other listings.
type refusingPlane struct {
	findingPlane
	keysErr, addressesErr error
}

func (p *refusingPlane) Keys(context.Context) ([]tailnet.Key, error) { return nil, p.keysErr }

func (p *refusingPlane) SharedAddresses(context.Context) ([]tailnet.SharedAddress, error) {
	return p.addresses, p.addressesErr
}

func TestAClaimEndsOnlyByAListingThatCanBeTrusted(t *testing.T) {
	ours, web := []tailnet.Device{{ID: "n1"}}, []tailnet.SharedAddress{{Name: "web", Owners: []string{"us"}}}
	for name, tt := range map[string]struct {
		listed                plane
		keysErr, addressesErr error
		ends                  bool
		listings              int
	}{
		"the share is there":   {listed: plane{devices: ours, addresses: web}},
		"the share is gone":    {listed: plane{devices: ours}, ends: true, listings: 1},
		"keys are not listed":  {listed: plane{devices: ours}, keysErr: &tailnet.Error{Kind: tailnet.Invalid}, ends: true, listings: 1},
		"another tailnet":      {listed: plane{devices: []tailnet.Device{{ID: "stranger"}}}, listings: 1},
		"no right to Services": {listed: plane{devices: ours}, addressesErr: &tailnet.Error{Kind: tailnet.Forbidden}},
	} {
		net := &refusingPlane{findingPlane{plane: &tt.listed}, tt.keysErr, tt.addressesErr}
		c := newCluster(namespace, []client.Object{exposure("web", "web"), exposure("shared.web", "web"),
			ledger(private("web"), state.Ledger{}, "n1")})
		s := &sweeper{fleets: fleet.New(nil, nil, install.Config{OperatorID: "us"},
			func(context.Context, string) (*tailnet.Tailnet, error) { return tailnet.New(net, "", 0), nil }, nil)}
		found, err := s.survey(t.Context(), c, &report{restored: true, claimed: sets.New("web")})
		if ends := found.complete && !found.shares.Has("web"); ends != tt.ends || net.whole != tt.listings {
			t.Errorf("%s: the claim ends: %t, after %d listings and with %v", name, ends, net.whole, err)
		}
	}
}
