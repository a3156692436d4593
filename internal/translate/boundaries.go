package translate

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// ReasonRefNotPermitted is the Gateway API's reason for a reference that no ReferenceGrant allows.
const ReasonRefNotPermitted = string(gatewayv1.RouteReasonRefNotPermitted)

// DefaultClusterDomain is what cluster DNS serves unless it is told otherwise.
const DefaultClusterDomain = "cluster.local"

// Boundaries tells where namespaces end. The proxies dial from the operator's
// namespace, which NetworkPolicies must admit, so a Service that leads into
// another namespace needs that namespace's consent.
type Boundaries interface {
	// ClusterDomain is such as cluster.local.
	ClusterDomain() string
	// IsOperatorNamespace reports whether only the operator and administrators write in a namespace.
	IsOperatorNamespace(namespace string) bool
	// Holders finds what has an address.
	Holders(addr netip.Addr) Holders
	// Granted reports whether the Services of a namespace may lead to a Service in another.
	Granted(from string, to types.NamespacedName) bool
	// Resolved gives the addresses that an exposed Service's proxy found for its external name.
	Resolved(source towlinev1.Source, name string) []string
	// LookUp gives the addresses of a DNS name, the best first. known is false where no name is looked up.
	LookUp(name string) (addrs []netip.Addr, known bool)
	// DomainHolder names the object whose claim to a host in a tailnet comes before the claimant's, or gives "".
	DomainHolder(tailnet, host string, claimant towlinev1.Source) string
}

// Holders is what the cluster knows of an address.
type Holders struct {
	// Services have it as a cluster IP, and Slices as that of an endpoint.
	Services []corev1.Service
	Slices   []discoveryv1.EndpointSlice
	// Nodes are all of them. ServiceCIDRs are needed only where some Services are unknown.
	Nodes        []corev1.Node
	ServiceCIDRs []string
}

// NoBoundaries refuses nothing. It is for callers that only describe objects, and serve none.
type NoBoundaries struct{}

// ClusterDomain implements Boundaries.
func (NoBoundaries) ClusterDomain() string { return DefaultClusterDomain }

// IsOperatorNamespace implements Boundaries.
func (NoBoundaries) IsOperatorNamespace(string) bool { return true }

// Holders implements Boundaries.
func (NoBoundaries) Holders(netip.Addr) Holders { return Holders{} }

// Granted implements Boundaries.
func (NoBoundaries) Granted(string, types.NamespacedName) bool { return true }

// Resolved implements Boundaries.
func (NoBoundaries) Resolved(towlinev1.Source, string) []string { return nil }

// LookUp implements Boundaries.
func (NoBoundaries) LookUp(string) ([]netip.Addr, bool) { return nil, false }

// DomainHolder implements Boundaries.
func (NoBoundaries) DomainHolder(_, _ string, _ towlinev1.Source) string { return "" }

// Grants reports whether a grant, among those in an object's namespace, lets from refer to it. Its kind is of the core group.
func Grants(grants []gatewayv1.ReferenceGrant, from gatewayv1.ReferenceGrantFrom, kind, name string) bool {
	covers := func(to gatewayv1.ReferenceGrantTo) bool {
		return to.Group == "" && string(to.Kind) == kind && (to.Name == nil || string(*to.Name) == name)
	}
	return slices.ContainsFunc(grants, func(grant gatewayv1.ReferenceGrant) bool {
		return slices.Contains(grant.Spec.From, from) && slices.ContainsFunc(grant.Spec.To, covers)
	})
}

// GrantsServices is Grants for Boundaries.Granted.
func GrantsServices(grants []gatewayv1.ReferenceGrant, from string, to types.NamespacedName) bool {
	return Grants(grants, gatewayv1.ReferenceGrantFrom{Kind: "Service", Namespace: gatewayv1.Namespace(from)}, "Service", to.Name)
}
