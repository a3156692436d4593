// Package translate turns users' Services, Ingresses and Connectors into
// Exposure specs, with findings about whatever is wrong or surprising in them.
//
// It is pure: it uses no client, changes none of its inputs, and gives the
// same result for the same objects in whatever order look-ups list them.
package translate

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// Defaults are the operator's settings that bear on translation.
type Defaults struct {
	// IngressClass is the class to serve. Empty means "tailscale".
	IngressClass string
	// Tags are for objects that name none.
	Tags []string
	// OperatorTags stand for the operator in a policy's tagOwners.
	OperatorTags []string
	// ProxyClass is for standalone Services and Ingresses that name none.
	ProxyClass string
	// Pool says that there are Pods for standalone devices to share.
	Pool bool
	// DefaultLoadBalancer also serves LoadBalancer Services without a class.
	DefaultLoadBalancer bool
	// Tenants limits the tags and egress targets of each namespace.
	Tenants      Tenants
	SingleSignOn SingleSignOn
}

// Cluster looks up the objects that a translated object refers to. Each
// method returns nil or empty for what is absent.
type Cluster interface {
	Boundaries
	Service(namespace, name string) *corev1.Service
	EndpointSlices(namespace, service string) []discoveryv1.EndpointSlice
	ProxyGroup(name string) *tsv1.ProxyGroup
	IngressClass(name string) *networkingv1.IngressClass
	// DNSSuffix is the tailnet's MagicDNS suffix, or "" while it is unknown.
	DNSSuffix(tailnet string) string
}

// Form is the way in which an object asks to be served.
type Form string

// The forms. Those named Group are served by a ProxyGroup, the others by
// devices of their own.
const (
	FormNone         Form = ""
	FormIngress      Form = "Ingress"
	FormGroupIngress Form = "GroupIngress"
	FormService      Form = "Service"
	FormGroupService Form = "GroupService"
	FormEgress       Form = "Egress"
	FormGroupEgress  Form = "GroupEgress"
	FormConnector    Form = "Connector"
	// FormAPIServer is a ProxyGroup that serves the Kubernetes API itself.
	FormAPIServer Form = "APIServer"
	// FormIssuer is the ProxyGroup that serves single sign-on.
	FormIssuer Form = "Issuer"
)

// Level grades a Finding.
type Level int

const (
	// Info explains a choice that was made. It suits a Normal event.
	Info Level = iota
	// Warning means that part of the object is ignored.
	Warning
	// Error means that the object cannot be served as it is.
	Error
)

func (l Level) String() string {
	return [...]string{Info: "Info", Warning: "Warning", Error: "Error"}[l]
}

// Finding is something that the object's owner should know.
type Finding struct {
	Level Level
	// Reason is the reason of an event.
	Reason string
	// Message names the cause and the fix.
	Message string
	// Field is a path such as spec.rules[0].host.
	Field string
}

// Reasons of findings, besides the condition reasons of the API package.
const (
	ReasonInvalidService       = "INVALIDSERVICE"
	ReasonInvalidIngress       = "InvalidIngressConfiguration"
	ReasonInvalidIngressClass  = "InvalidIngressClass"
	ReasonInvalidBackend       = "InvalidIngressBackend"
	ReasonNoValidBackends      = "NoValidBackends"
	ReasonPathUndefined        = "PathUndefined"
	ReasonPathLiteral          = "PathMatchedLiterally"
	ReasonPathRepeated         = "PathRepeated"
	ReasonHostnameChosen       = "HostnameChosen"
	ReasonHostIgnored          = "HostIgnored"
	ReasonProxyGroupNotFound   = "ProxyGroupNotFound"
	ReasonProxyGroupDeleting   = "ProxyGroupDeleting"
	ReasonProxyGroupWrongType  = "ProxyGroupWrongType"
	ReasonUnsupportedProtocol  = "UnsupportedProtocol"
	ReasonPortNotPinned        = "PortNotPinned"
	ReasonUnknownAnnotation    = "UnknownAnnotation"
	ReasonIgnoredAnnotation    = "IgnoredAnnotation"
	ReasonUnrecognizedValue    = "UnrecognizedAnnotationValue"
	ReasonAnnotationSetAsLabel = "AnnotationSetAsLabel"
)

// Result is the translation of one object.
type Result struct {
	// Form is what the object asks for, also when it is invalid. FormNone
	// means that it is not ours, or not exposed.
	Form Form
	// Spec is nil with FormNone, and when there is an Error finding.
	Spec *towlinev1.ExposureSpec
	// Asked is all that the object validly asks for, also when Spec is nil. It
	// is not fit to be served, only to Narrow what already is.
	Asked *towlinev1.ExposureSpec
	// Closed says that the object must serve nobody, as when it has a guard which nothing can enforce.
	Closed   bool
	Findings []Finding
}

// Err returns the first finding of level Error, or nil.
func (r Result) Err() *Finding {
	for i := range r.Findings {
		if r.Findings[i].Level == Error {
			return &r.Findings[i]
		}
	}
	return nil
}

// report gathers the findings about one object.
type report struct {
	form     Form
	findings []Finding
	closed   bool
}

// maxQuoted bounds each piece of users' text in a message: an annotation can
// be far longer than an event or a condition may be.
const maxQuoted = 300

func clip(s string) string {
	if len(s) > maxQuoted {
		return strings.ToValidUTF8(s[:maxQuoted], "") + "..." // The cut may fall within a character.
	}
	return s
}

func (r *report) addf(level Level, reason, field, format string, args ...any) {
	r.findings = append(r.findings, Finding{Level: level, Reason: reason, Field: field, Message: fmt.Sprintf(format, args...)})
}

func (r *report) warnf(reason, field, format string, args ...any) {
	r.addf(Warning, reason, field, format, args...)
}

// invalidf adds an Error with the reason that invalid objects of this form get.
func (r *report) invalidf(field, format string, args ...any) {
	reason := ReasonInvalidService
	switch r.form {
	case FormIngress, FormGroupIngress:
		reason = ReasonInvalidIngress
	case FormGroupService:
		reason = tsv1.ReasonIngressSvcInvalid
	case FormGroupEgress:
		reason = tsv1.ReasonEgressSvcInvalid
	case FormGateway, FormGroupGateway:
		reason = ReasonInvalidGateway
	case FormConnector:
		reason = tsv1.ReasonConnectorInvalid
	case FormTailnetEgress:
		reason = ReasonInvalidTailnetEgress
	}
	r.addf(Error, reason, field, format, args...)
}

// result withholds spec if anything found is an Error.
func (r *report) result(spec *towlinev1.ExposureSpec) Result {
	res := Result{Form: r.form, Asked: spec, Closed: r.closed, Findings: r.findings}
	if res.Err() == nil {
		res.Spec = spec
	}
	return res
}

func annotationField(key string) string { return "metadata.annotations[" + key + "]" }
