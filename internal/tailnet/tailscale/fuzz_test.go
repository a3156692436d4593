package tailscale

import (
	"slices"
	"testing"

	"github.com/towline-k8s/towline/internal/tailnet"
)

// FuzzOwners checks that joining a Service and leaving it again keeps every other owner's entry.
func FuzzOwners(f *testing.F) {
	for _, seed := range []string{
		`{"ownerRefs":[{"operatorID":"a"},{"operatorID":"b","later":[1]}]}`, `{"OWNERREFS":[ {"operatorid":"a"} ]}`,
		`{"ownerRefs":[{"operatorID":"a","resource":{}}]}`, `{"ownerRefs":[null]}`, "not JSON",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, annotation string) {
		current := &service{serviceFields: serviceFields{Annotations: map[string]string{ownerAnnotation: annotation}}}
		before, unreadable := current.owners()
		claim := tailnet.Claim{Owner: "newcomer"}
		joined, err := planClaim(current, claim)
		if err != nil || slices.ContainsFunc(before, hasID(claim.Owner)) {
			return
		}
		if unreadable != nil || slices.ContainsFunc(before, func(o owner) bool { return o.exclusive }) {
			t.Fatalf("%q was joined", annotation)
		}
		left, last := planRelease(joined, claim.Owner)
		if last || left == nil {
			t.Fatalf("leaving %q deletes it, or does nothing", annotation)
		}
		if after, err := left.owners(); err != nil || !slices.Equal(after, before) {
			t.Errorf("the owners went from %v to %v, %v", before, after, err)
		}
	})
}
