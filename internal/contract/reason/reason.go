// Package reason names the reasons of Problems, and gives each a category.
// The strings are stored in statuses and reports, and users match on them.
package reason

import towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"

// Reason is the reason of a Problem.
type Reason = towlinev1.Reason

// Reasons of the category Credentials.
const (
	ControlPlaneForbidden        Reason = "ControlPlaneForbidden"
	ControlPlaneUnauthorized     Reason = "ControlPlaneUnauthorized"
	ControlPlaneUnavailable      Reason = "ControlPlaneUnavailable"
	ControlPlaneUnsupported      Reason = "ControlPlaneUnsupported"
	ControlPlaneWrongTailnet     Reason = "ControlPlaneWrongTailnet"
	ProxyGroupTailnetUnavailable Reason = "ProxyGroupTailnetUnavailable"
	TailnetUnavailable           Reason = "TailnetUnavailable"
)

// Reasons of the category Tags.
const (
	ControlPlaneInvalid Reason = "ControlPlaneInvalid"
)

// Reasons of the category Proxy.
const (
	EgressGateClosed        Reason = "EgressGateClosed"
	ImpersonationNotAllowed Reason = "ImpersonationNotAllowed"
	KernelPathUnavailable   Reason = "KernelPathUnavailable"
	LedgerUnreadable        Reason = "LedgerUnreadable"
	NameInUse               Reason = "NameInUse"
	NodeLost                Reason = "NodeLost"
	PodFailing              Reason = "PodFailing"
	PodOutdated             Reason = "PodOutdated"
	PodPortTaken            Reason = "PodPortTaken"
	PodRefused              Reason = "PodRefused"
	PodStuck                Reason = "PodStuck"
	PodUnchecked            Reason = "PodUnchecked"
	PodUnschedulable        Reason = "PodUnschedulable"
	PoolNotReady            Reason = "PoolNotReady"
	PoolNotUsed             Reason = "PoolNotUsed"
	ProvisioningFailed      Reason = "ProvisioningFailed"
	ProxyClassNotReady      Reason = "ProxyClassNotReady"
	ProxyGroupInvalid       Reason = "ProxyGroupInvalid"
	ProxyGroupNotFound      Reason = "ProxyGroupNotFound"
)

// Reasons of the category Device.
const (
	AuthKeyRefused          Reason = "AuthKeyRefused"
	CachedNetworkMap        Reason = "CachedNetworkMap"
	Connecting              Reason = "Connecting"
	ControlPlaneNameTaken   Reason = "ControlPlaneNameTaken"
	ControlPlaneNoAddress   Reason = "ControlPlaneNoAddress"
	DeviceFailed            Reason = "DeviceFailed"
	DeviceGone              Reason = "DeviceGone"
	DeviceMismatch          Reason = "DeviceMismatch"
	DeviceOffline           Reason = "DeviceOffline"
	DeviceStillOnline       Reason = "DeviceStillOnline"
	HostnameTaken           Reason = "HostnameTaken"
	InvalidTailscaleService Reason = "InvalidTailscaleService"
	LogUploadRequired       Reason = "LogUploadRequired"
	LoginExpired            Reason = "LoginExpired"
	LoginFailing            Reason = "LoginFailing"
	LoginRateLimited        Reason = "LoginRateLimited"
	ServiceQuotaNear        Reason = "ServiceQuotaNear"
	ServiceQuotaReached     Reason = "ServiceQuotaReached"
	SharedAddressDisputed   Reason = "SharedAddressDisputed"
	StateLost               Reason = "StateLost"
	UplinkLost              Reason = "UplinkLost"
	WaitingForAuthKey       Reason = "WaitingForAuthKey"
)

// Reasons of the category Approval.
const (
	Advertising            Reason = "Advertising"
	AdvertisingRoutes      Reason = "AdvertisingRoutes"
	DeviceNotApproved      Reason = "DeviceNotApproved"
	DeviceNotSigned        Reason = "DeviceNotSigned"
	FunnelNotAllowed       Reason = "FunnelNotAllowed"
	NobodyAdmitted         Reason = "NobodyAdmitted"
	RoutesNotApproved      Reason = "RoutesNotApproved"
	ServiceHostNotApproved Reason = "ServiceHostNotApproved"
)

// Reasons of the category Certificate.
const (
	CertificateExpired        Reason = "CertificateExpired"
	CertificateForOtherName   Reason = "CertificateForOtherName"
	CertificateLimitNear      Reason = "CertificateLimitNear"
	CertificateMismatch       Reason = "CertificateMismatch"
	CertificateNameNotGranted Reason = "CertificateNameNotGranted"
	CertificateNotStored      Reason = "CertificateNotStored"
	CertificateOrderFailed    Reason = "CertificateOrderFailed"
	CertificatePending        Reason = "CertificatePending"
	CertificateRateLimited    Reason = "CertificateRateLimited"
	CertificateUnreadable     Reason = "CertificateUnreadable"
	HTTPSNotEnabled           Reason = "HTTPSNotEnabled"
	InvalidACMEAccount        Reason = "InvalidACMEAccount"
	InvalidAuthority          Reason = "InvalidAuthority"
	InvalidTLSSecret          Reason = "InvalidTLSSecret"
	NameOutsideAuthority      Reason = "NameOutsideAuthority"
	SigningKeysNotPublished   Reason = "SigningKeysNotPublished"
	SigningKeysUnavailable    Reason = "SigningKeysUnavailable"
)

// Reasons of the category Endpoints.
const (
	BackendFailing             Reason = "BackendFailing"
	DeclaredPortsOnly          Reason = "DeclaredPortsOnly"
	ExitNodeUnavailable        Reason = "ExitNodeUnavailable"
	ExternalNameUnresolvable   Reason = "ExternalNameUnresolvable"
	InvalidIngressBackend      Reason = "InvalidIngressBackend"
	NoMatch                    Reason = "NoMatch"
	NoReadyBackend             Reason = "NoReadyBackend"
	NoRouteToTarget            Reason = "NoRouteToTarget"
	ResolvingExternalName      Reason = "ResolvingExternalName"
	ServiceRefused             Reason = "ServiceRefused"
	TargetFailing              Reason = "TargetFailing"
	TargetNotFound             Reason = "TargetNotFound"
	TooManyPeers               Reason = "TooManyPeers"
	UndeclaredPortsUnavailable Reason = "UndeclaredPortsUnavailable"
)

// Reasons of the category Path.
const (
	StaticEndpointsUnavailable Reason = "StaticEndpointsUnavailable"
)

// Reasons of the category General.
const (
	AWSConfigInvalid          Reason = "AWSConfigInvalid"
	AddressClash              Reason = "AddressClash"
	AuthorityUnconstrained    Reason = "AuthorityUnconstrained"
	CallersStale              Reason = "CallersStale"
	ControlPlaneNotFound      Reason = "ControlPlaneNotFound"
	DeviceInUse               Reason = "DeviceInUse"
	DeviceKept                Reason = "DeviceKept"
	DeviceUnverified          Reason = "DeviceUnverified"
	ExternalNameNotCleared    Reason = "ExternalNameNotCleared"
	HandoverHeld              Reason = "HandoverHeld"
	InvalidHeadscaleSettings  Reason = "InvalidHeadscaleSettings"
	InvalidOAuth              Reason = "InvalidOAuth"
	InvalidSecret             Reason = "InvalidSecret"
	IssuerKeysUnavailable     Reason = "IssuerKeysUnavailable"
	IssuerNotReady            Reason = "IssuerNotReady"
	KernelRulesRefused        Reason = "KernelRulesRefused"
	MetricsUnavailable        Reason = "MetricsUnavailable"
	Moving                    Reason = "Moving"
	MultipleDNSConfigsPresent Reason = "MultipleDNSConfigsPresent"
	NameUnverified            Reason = "NameUnverified"
	NamespaceNotWatched       Reason = "NamespaceNotWatched"
	NoDomainKnown             Reason = "NoDomainKnown"
	NoTarget                  Reason = "NoTarget"
	NotApplied                Reason = "NotApplied"
	NotExposed                Reason = "NotExposed"
	PeerRelayInvalid          Reason = "PeerRelayInvalid"
	Pending                   Reason = "Pending"
	PortUnavailable           Reason = "PortUnavailable"
	ProxyGroupFull            Reason = "ProxyGroupFull"
	ProxyGroupNotReady        Reason = "ProxyGroupNotReady"
	ProxyOutdated             Reason = "ProxyOutdated"
	RecorderInvalid           Reason = "RecorderInvalid"
	RecorderNeedsRestart      Reason = "RecorderNeedsRestart"
	RecordingsKept            Reason = "RecordingsKept"
	Replacing                 Reason = "Replacing"
	ReplicasMissing           Reason = "ReplicasMissing"
	RotationRefused           Reason = "RotationRefused"
	RotationUnfinished        Reason = "RotationUnfinished"
	RouteNotApplied           Reason = "RouteNotApplied"
	SecretForbidden           Reason = "SecretForbidden"
	SingleSignOnOff           Reason = "SingleSignOnOff"
	Stopping                  Reason = "Stopping"
	Unsupported               Reason = "Unsupported"
	UpgradeFailed             Reason = "UpgradeFailed"
	UpgradeStopped            Reason = "UpgradeStopped"
	Withdrawing               Reason = "Withdrawing"
	ZoneUnderBaseDomain       Reason = "ZoneUnderBaseDomain"
)
