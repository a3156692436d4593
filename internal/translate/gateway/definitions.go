package gateway

import (
	"k8s.io/apimachinery/pkg/runtime"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Definition says how one of the Gateway API's kinds is read.
type Definition struct {
	Plural string
	// Versions are those that Object can hold, the best first. The older ones have no field that it lacks.
	Versions []string
	// Object and List are empty values, to be copied.
	Object, List runtime.Object
}

// Definitions has one entry for each of Kinds.
var Definitions = map[Kind]Definition{
	KindClass:       {"gatewayclasses", []string{"v1", "v1beta1"}, &gatewayv1.GatewayClass{}, &gatewayv1.GatewayClassList{}},
	KindGateway:     {"gateways", []string{"v1", "v1beta1"}, &gatewayv1.Gateway{}, &gatewayv1.GatewayList{}},
	KindListenerSet: {"listenersets", []string{"v1"}, &gatewayv1.ListenerSet{}, &gatewayv1.ListenerSetList{}},
	KindHTTPRoute:   {"httproutes", []string{"v1", "v1beta1"}, &gatewayv1.HTTPRoute{}, &gatewayv1.HTTPRouteList{}},
	KindGRPCRoute:   {"grpcroutes", []string{"v1", "v1alpha2"}, &gatewayv1.GRPCRoute{}, &gatewayv1.GRPCRouteList{}},
	KindTLSRoute:    {"tlsroutes", []string{"v1", "v1alpha3", "v1alpha2"}, &gatewayv1.TLSRoute{}, &gatewayv1.TLSRouteList{}},
	KindTCPRoute:    {"tcproutes", []string{"v1", "v1alpha2"}, &gatewayv1.TCPRoute{}, &gatewayv1.TCPRouteList{}},
	KindUDPRoute:    {"udproutes", []string{"v1", "v1alpha2"}, &gatewayv1.UDPRoute{}, &gatewayv1.UDPRouteList{}},
	KindGrant:       {"referencegrants", []string{"v1", "v1beta1", "v1alpha2"}, &gatewayv1.ReferenceGrant{}, &gatewayv1.ReferenceGrantList{}},
	KindPolicy:      {"backendtlspolicies", []string{"v1", "v1alpha3"}, &gatewayv1.BackendTLSPolicy{}, &gatewayv1.BackendTLSPolicyList{}},
}
