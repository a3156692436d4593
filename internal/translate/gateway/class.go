package gateway

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/pkg/consts"
	"sigs.k8s.io/gateway-api/pkg/features"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
)

const noParameters = "Towline takes no parameters, so remove parametersRef, " +
	"and name a ProxyClass in the Gateway's annotation " + names.AnnotationProxyClass

// supported lists the features that each kind brings with it.
var supported = map[Kind][]features.FeatureName{
	KindGateway: {
		features.SupportGateway, features.SupportGatewayPort8080,
		features.SupportGatewayHTTPListenerIsolation, features.SupportGatewayAddressEmpty,
		features.SupportGatewayHTTPSListenerDetectMisdirectedRequests,
		features.SupportGatewayFrontendClientCertificateValidation, features.SupportGatewayFrontendClientCertificateValidationInsecureFallback,
	},
	KindListenerSet: {features.SupportListenerSet},
	KindHTTPRoute: {
		features.SupportHTTPRoute, features.SupportHTTPRouteNamedRouteRule,
		features.SupportHTTPRouteParentRefPort, features.SupportHTTPRouteDestinationPortMatching,
		features.SupportHTTPRouteMethodMatching, features.SupportHTTPRouteQueryParamMatching,
		features.SupportHTTPRouteResponseHeaderModification, features.SupportHTTPRouteBackendRequestHeaderModification,
		features.SupportHTTPRouteSchemeRedirect, features.SupportHTTPRoutePortRedirect, features.SupportHTTPRoutePathRedirect,
		features.SupportHTTPRoute303RedirectStatusCode, features.SupportHTTPRoute307RedirectStatusCode,
		features.SupportHTTPRoute308RedirectStatusCode,
		features.SupportHTTPRouteHostRewrite, features.SupportHTTPRoutePathRewrite,
		features.SupportHTTPRouteRequestMirror, features.SupportHTTPRouteRequestMultipleMirrors, features.SupportHTTPRouteRequestPercentageMirror,
		features.SupportHTTPRouteRequestTimeout, features.SupportHTTPRouteBackendTimeout,
		features.SupportHTTPRouteBackendProtocolH2C, features.SupportHTTPRouteBackendProtocolWebSocket, features.SupportHTTPRouteCORS,
	},
	KindGRPCRoute: {features.SupportGRPCRoute, features.SupportGRPCRouteNamedRouteRule},
	KindTLSRoute:  {features.SupportTLSRoute, features.SupportTLSRouteModeTerminate, features.SupportTLSRouteModeMixed},
	KindTCPRoute:  {features.SupportTCPRoute},
	KindUDPRoute:  {features.SupportUDPRoute},
	KindGrant:     {features.SupportReferenceGrant},
	KindPolicy: {
		features.SupportBackendTLSPolicy, features.SupportBackendTLSPolicySANValidation, features.SupportGatewayBackendClientCertificate,
	},
}

// experimental lists those whose fields only the CRDs of the experimental channel have.
var experimental = map[Kind][]features.FeatureName{
	KindHTTPRoute: {
		features.SupportHTTPRouteRetry, features.SupportHTTPRouteRetryBackendTimeout, features.SupportHTTPRouteRetryConnectionError,
	},
}

// Release is the one of the Gateway API that a CRD is from.
type Release struct {
	Version      string
	Experimental bool
}

// Ours reports whether a class, which may be nil, names Towline's controller.
func Ours(class *gatewayv1.GatewayClass) bool {
	return class != nil && class.Spec.ControllerName == names.GatewayController
}

// ClassStatus gives the status of a class of ours. releases has each installed kind.
func ClassStatus(class *gatewayv1.GatewayClass, releases map[Kind]Release) gatewayv1.GatewayClassStatus {
	accepted := holds(gatewayv1.GatewayClassConditionStatusAccepted, "Towline serves the Gateways of this class")
	if class.Spec.ParametersRef != nil {
		accepted = fails(gatewayv1.GatewayClassConditionStatusAccepted, gatewayv1.GatewayClassReasonInvalidParameters, noParameters)
	}
	var claimed []features.FeatureName
	for kind, release := range releases {
		if claimed = append(claimed, supported[kind]...); release.Experimental {
			claimed = append(claimed, experimental[kind]...)
		}
	}
	status := gatewayv1.GatewayClassStatus{Conditions: []metav1.Condition{accepted, versionCondition(releases)}}
	for _, name := range slices.Sorted(slices.Values(claimed)) {
		status.SupportedFeatures = append(status.SupportedFeatures, gatewayv1.SupportedFeature{Name: gatewayv1.FeatureName(name)})
	}
	return status
}

// versionCondition holds for the minor release that Towline is built against, and for the one before. Both are tested.
func versionCondition(releases map[Kind]Release) metav1.Condition {
	const condition = gatewayv1.GatewayClassConditionStatusSupportedVersion
	ours := version.MustParseGeneric(consts.BundleVersion)
	for _, kind := range Kinds {
		release, installed := releases[kind]
		if found, err := version.ParseGeneric(release.Version); installed &&
			(err != nil || found.Major() != ours.Major() || found.Minor() != ours.Minor() && found.Minor()+1 != ours.Minor()) {
			return fails(condition, gatewayv1.GatewayClassReasonUnsupportedVersion, fmt.Sprintf(
				"the CRD of %s is from release %.64q, and Towline is tested with %s and the minor release before: it serves the fields that %[3]s has",
				kind, release.Version, consts.BundleVersion))
		}
	}
	return holds(condition, "the CRDs are from a release that Towline is tested with")
}

// DefaultClass is the class that the operator provides unless told otherwise.
const DefaultClass = "tailscale"

// Unserved is the translation of a Gateway whose class, which may be missing, is not ours.
func Unserved(gw *gatewayv1.Gateway, class *gatewayv1.GatewayClass) translate.Result {
	if given := string(gw.Spec.GatewayClassName); class == nil && len(gw.Status.Addresses) == 0 && translate.Misspells(given, DefaultClass) {
		return translate.Result{Findings: translate.MisspeltClass("spec.gatewayClassName", given, DefaultClass)}
	}
	return translate.Result{}
}
