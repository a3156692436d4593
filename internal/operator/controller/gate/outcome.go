package gate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// outcome is how a check of one Service ended. A greater one says more about the Pod.
type outcome int

const (
	untried outcome = iota
	elsewhere
	unanswered
	unresolved
	unhealthy
	arrived
)

var causes = map[outcome]string{
	untried: "the operator has not yet checked %s",
	elsewhere: "only other Pods answer at %s: check that this Pod serves that Service (kubectl get exposures), " +
		"and that kube-proxy runs on the operator's node",
	unanswered: "the operator gets no answer from %s: check that NetworkPolicies let it reach the group's Pods on port 9002",
	unresolved: "the operator cannot resolve %s: check the cluster's DNS, and that NetworkPolicies let the operator reach it",
	unhealthy:  "the Pod answers at %s that it is not healthy: see its log",
}

// describe words the most telling outcome, for the first address that has it, so that the message stays the same.
func describe(missed map[string]outcome) string {
	address := slices.MinFunc(slices.Collect(maps.Keys(missed)), func(a, b string) int {
		return cmp.Or(cmp.Compare(missed[b], missed[a]), cmp.Compare(a, b))
	})
	return fmt.Sprintf(causes[missed[address]], address)
}
