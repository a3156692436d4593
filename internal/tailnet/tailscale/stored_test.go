package tailscale

import (
	"fmt"
	"testing"

	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/test/stored"
)

func TestStoredOwnersAreStillOurs(t *testing.T) {
	for name, tt := range map[string]struct {
		claim tailnet.Claim
		want  string
		last  bool
	}{
		"1/owners": {
			claim: tailnet.Claim{Tags: []string{"tag:shop"}},
			want:  "shop [100.100.0.5 fd7a:115c:a1e0::5] [towline-FIXTURE nOTHER] [443]",
		},
		"1/owners-exclusive": {
			claim: tailnet.Claim{Tags: []string{"tag:k8s"}, Exclusive: tailnet.Holder{Name: "api", UID: "uid-api"}},
			want:  "api [100.100.0.6] [towline-FIXTURE/uid-api] [443]", last: true,
		},
	} {
		s := stored.Read[service](t, name)
		tt.claim.Owner, tt.claim.TCPPorts = "towline-FIXTURE", []uint16{443}
		if a := s.convert(); fmt.Sprint(a.Name, " ", a.Addresses, a.Owners, a.TCPPorts) != tt.want {
			t.Errorf("%s is read as %+v", name, a)
		}
		if next, err := planClaim(s, tt.claim); next != nil || err != nil {
			t.Errorf("%s would be written again: %+v, %v", name, next, err)
		}
		if next, last := planRelease(s, tt.claim.OwnerKey()); last != tt.last || (next == nil) != last {
			t.Errorf("%s is left by writing %+v, or as the last: %t", name, next, last)
		}
	}
}
