package reason

import "slices"

// Category is the step, on the way from an object to its traffic, that a Problem is about.
type Category string

const (
	// Credentials is about the operator's access to a control plane.
	Credentials Category = "credentials"
	// Tags is about the tags that a device or shared address asks for.
	Tags Category = "tags"
	// Proxy is about a proxy's Pods, and the objects that they need.
	Proxy Category = "proxy"
	// Device is about a device's login, and a name or address in the tailnet.
	Device Category = "device"
	// Approval is about what the tailnet's policy or admins must allow.
	Approval Category = "approval"
	// Certificate is about certificates and their authorities.
	Certificate Category = "certificate"
	// Endpoints is about backends and egress targets.
	Endpoints Category = "endpoints"
	// Path is about direct connections to a proxy.
	Path Category = "path"
	// General is about no single step on the way to serving.
	General Category = "general"
)

// categories lists the reasons of each category but General.
var categories = map[Category][]Reason{
	Credentials: {
		ControlPlaneForbidden, ControlPlaneUnauthorized, ControlPlaneUnavailable, ControlPlaneUnsupported,
		ControlPlaneWrongTailnet, ProxyGroupTailnetUnavailable, TailnetUnavailable,
	},
	Tags: {ControlPlaneInvalid},
	Proxy: {
		ImpersonationNotAllowed, KernelPathUnavailable, LedgerUnreadable, NameInUse, NodeLost, PodFailing, PodOutdated,
		PodPortTaken, PodRefused, PodStuck, PodUnchecked, PodUnschedulable, PoolNotReady, PoolNotUsed, ProvisioningFailed,
		ProxyClassNotReady, ProxyGroupInvalid, ProxyGroupNotFound, EgressGateClosed,
	},
	Device: {
		AuthKeyRefused, CachedNetworkMap, Connecting, ControlPlaneNameTaken, ControlPlaneNoAddress, DeviceFailed, DeviceGone,
		DeviceMismatch, DeviceOffline, DeviceStillOnline, HostnameTaken, InvalidTailscaleService, LogUploadRequired,
		LoginExpired, LoginFailing, LoginRateLimited, ServiceQuotaNear, ServiceQuotaReached,
		SharedAddressDisputed, StateLost, UplinkLost, WaitingForAuthKey,
	},
	Approval: {
		Advertising, AdvertisingRoutes, DeviceNotApproved, DeviceNotSigned, FunnelNotAllowed, RoutesNotApproved,
		ServiceHostNotApproved, NobodyAdmitted,
	},
	Certificate: {
		CertificateExpired, CertificateForOtherName, CertificateMismatch, CertificateNameNotGranted,
		CertificateNotStored, CertificateOrderFailed, CertificatePending, CertificateRateLimited,
		CertificateUnreadable, HTTPSNotEnabled, InvalidAuthority, InvalidTLSSecret, NameOutsideAuthority,
		CertificateLimitNear, InvalidACMEAccount, SigningKeysNotPublished, SigningKeysUnavailable,
	},
	Endpoints: {
		BackendFailing, TargetFailing,
		DeclaredPortsOnly, ExternalNameUnresolvable, InvalidIngressBackend, NoReadyBackend, NoRouteToTarget,
		ResolvingExternalName, TargetNotFound, UndeclaredPortsUnavailable,
		ExitNodeUnavailable, NoMatch, ServiceRefused, TooManyPeers,
	},
	Path: {StaticEndpointsUnavailable},
}

// CategoryOf gives General for a reason that it does not know, such as a newer proxy's or a condition's.
func CategoryOf(r Reason) Category {
	for category, reasons := range categories {
		if slices.Contains(reasons, r) {
			return category
		}
	}
	return General
}
