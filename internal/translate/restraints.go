package translate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Restraints are what holds an object back under Towline alone.
type Restraints struct {
	Source towlinev1.Source
	// Guarded is true if it has a rule about its callers, right or wrong.
	Guarded bool
	// OverLimits is true if it asks for more than its namespace may have.
	OverLimits bool
}

// RestraintsOf looks at a Service or an Ingress by itself, so whether or not it
// can be served. asks is false for an object that wants nothing of the operator.
func RestraintsOf(obj metav1.Object, d Defaults) (restraints Restraints, asks bool) {
	var result Result
	switch obj := obj.(type) {
	case *corev1.Service:
		result = Service(obj, emptyCluster{}, d)
	case *networkingv1.Ingress:
		result = Ingress(obj, emptyCluster{}, d)
	}
	asked := result.Asked
	if asked == nil {
		return restraints, false
	}
	if asked.Shared != nil {
		asked.Shared.Address = "" // Only Towline reads a pin.
	}
	guarded := result.Closed || deref(asked.Forward).Restricts() || asked.HTTP != nil && hasGuard(asked.HTTP.Site)
	return Restraints{Source: asked.Source, Guarded: guarded, OverLimits: !d.Tenants.Allow(asked)}, true
}

func hasGuard(site *towlinev1.Site) bool {
	guards := slices.AppendSeq(slices.Collect(maps.Values(site.Guards)), maps.Values(site.NewerGuards))
	return slices.ContainsFunc(guards, towlinev1.Guard.Protects)
}

// emptyCluster has no objects.
type emptyCluster struct{ NoBoundaries }

func (emptyCluster) Service(_, _ string) *corev1.Service                    { return nil }
func (emptyCluster) EndpointSlices(_, _ string) []discoveryv1.EndpointSlice { return nil }
func (emptyCluster) ProxyGroup(string) *tsv1.ProxyGroup                     { return nil }
func (emptyCluster) IngressClass(string) *networkingv1.IngressClass         { return nil }
func (emptyCluster) DNSSuffix(string) string                                { return "" }
