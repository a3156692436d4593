package exposure

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/test/must"
)

// A standby that called a closed object ready would silence its alert, which takes the maximum.
func TestOnlyTheLeaderReportsReadinessAndEachProblemOnce(t *testing.T) {
	scheme, e := runtime.NewScheme(), &towlinev1.Exposure{}
	must.Succeed(t, towlinev1.AddToScheme(scheme))
	e.Name, e.Status.Problem = "web", &towlinev1.Problem{Reason: "ProvisioningFailed"}
	elected, registry := make(chan struct{}), prometheus.NewPedanticRegistry()
	registry.MustRegister(NewCollector(fake.NewClientBuilder().WithScheme(scheme).WithObjects(e).Build(), elected,
		func() map[towlinev1.Source]*towlinev1.Problem {
			return map[towlinev1.Source]*towlinev1.Problem{{}: {Reason: "ProvisioningFailed", Message: "another"}}
		}))
	if families := must.Get(registry.Gather()); len(families) != 2 {
		t.Errorf("a standby has %v, want only the replicas", families)
	}
	close(elected)
	if families := must.Get(registry.Gather()); len(families) != 4 {
		t.Errorf("the leader has %v, want readiness and the problem too", families)
	}
}
