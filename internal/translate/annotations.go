package translate

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/towline-k8s/towline/internal/contract/names"
)

// annotation says where one of our annotations has an effect.
type annotation struct {
	forms []Form
	// on is the only value that turns a switch on. It is empty for an
	// annotation that takes free text.
	on string
	// elsewhere tells someone who set it on another form what to do.
	elsewhere string
}

const egressOnly = "it is for a Service that leads to the tailnet and is not itself exposed on it, " +
	"so move it to an ExternalName Service of its own"

// httpForms read all the access annotations.
var httpForms = []Form{FormIngress, FormGroupIngress, FormGateway, FormGroupGateway, FormRoute}

// guardedForms can enforce an access rule.
var guardedForms = append([]Form{FormService, FormGroupService}, httpForms...)

var (
	forRequests = annotation{forms: httpForms, elsewhere: "set it on an Ingress, a Gateway or a route"}
	forFunnel   = annotation{forms: []Form{FormIngress, FormGateway, FormRoute},
		elsewhere: "set it on an Ingress or Gateway without " + names.AnnotationProxyGroup}
)

var annotations = map[string]annotation{
	names.AnnotationExpose: {
		forms: []Form{FormService, FormGroupService}, on: "true",
		elsewhere: "it is for a Service whose backends are in the cluster, so remove it here",
	},
	names.AnnotationHostname: {
		forms: []Form{FormService, FormGroupService, FormEgress, FormGateway, FormGroupGateway},
		elsewhere: "an Ingress is named by spec.tls[0].hosts[0], a Connector by spec.hostname and a ProxyGroup by spec.hostnamePrefix, " +
			"so set that instead",
	},
	names.AnnotationTags: {
		forms:     []Form{FormService, FormGroupService, FormEgress, FormIngress, FormGroupIngress, FormGateway, FormGroupGateway},
		elsewhere: "set spec.tags on the ProxyGroup or Connector instead",
	},
	names.AnnotationTailnetIP:    {forms: []Form{FormEgress, FormGroupEgress}, elsewhere: egressOnly},
	names.AnnotationTailnetIPOld: {forms: []Form{FormEgress, FormGroupEgress}, elsewhere: egressOnly},
	names.AnnotationTailnetFQDN:  {forms: []Form{FormEgress, FormGroupEgress}, elsewhere: egressOnly},
	names.AnnotationProxyGroup: {
		forms:     []Form{FormGroupService, FormGroupEgress, FormGroupIngress, FormGroupGateway},
		elsewhere: "a Connector always runs devices of its own, so remove it",
	},
	names.AnnotationProxyClass: {
		forms:     []Form{FormService, FormEgress, FormIngress, FormGateway},
		elsewhere: "set spec.proxyClass on the ProxyGroup or Connector instead",
	},
	names.AnnotationFunnel: {
		forms: []Form{FormIngress, FormGateway}, on: "true",
		elsewhere: "to reach the internet, set it on an Ingress without " + names.AnnotationProxyGroup,
	},
	names.AnnotationHTTPRedirect: {
		forms: []Form{FormIngress, FormGroupIngress, FormGateway, FormGroupGateway}, on: "true",
		elsewhere: "set it on an Ingress",
	},
	names.AnnotationHTTPEndpoint: {
		forms: []Form{FormGroupIngress}, on: "enabled",
		elsewhere: "set it on an Ingress with " + names.AnnotationProxyGroup + ", or use " + names.AnnotationHTTPRedirect,
	},
	names.AnnotationClusterTraffic: {
		forms: []Form{FormIngress, FormGateway}, on: "true",
		elsewhere: "set it on an Ingress without " + names.AnnotationProxyGroup + ", or reach the name through an egress Service",
	},
	names.AnnotationProxyProtocol: {
		forms: []Form{FormService, FormGroupService}, on: "v2",
		elsewhere: "set it on an exposed Service; the backends of an Ingress get the caller's address in X-Forwarded-For",
	},
	names.AnnotationUseClusterIP: {
		forms: []Form{FormNone, FormService, FormGroupService}, on: "true",
		elsewhere: "set it on the backend's Service",
	},
	names.AnnotationExposePods: {
		forms: []Form{FormNone, FormService, FormGroupService}, on: "true",
		elsewhere: "set it on the headless Service of a StatefulSet",
	},
	names.AnnotationUseServiceHost: {
		forms: []Form{FormIngress, FormGroupIngress}, on: "true",
		elsewhere: "set it on an Ingress, or give an HTTPRoute a URLRewrite filter",
	},
	names.AnnotationKeepDevice: {
		forms: []Form{FormService, FormEgress, FormIngress, FormConnector, FormGateway, FormTailnetEgress}, on: "true",
		elsewhere: "an object on a ProxyGroup has no device of its own, so remove it",
	},
	names.AnnotationRetryCertificate: {
		forms:     []Form{FormIngress, FormGroupIngress, FormGateway, FormGroupGateway},
		elsewhere: "set it on the Ingress or Gateway that waits for a certificate",
	},
	names.AnnotationAddress: {
		forms:     []Form{FormGroupService, FormGroupIngress, FormGroupGateway},
		elsewhere: "it is for a Service or Ingress on an ingress ProxyGroup, so remove it here",
	},
	names.AnnotationPodPorts: {
		forms:     []Form{FormGroupEgress},
		elsewhere: "it is for an egress Service on a ProxyGroup, so remove it here",
	},
	names.AnnotationAllow:            {forms: guardedForms},
	names.AnnotationAllowPaths:       {forms: httpForms, elsewhere: "set it on an Ingress"},
	names.AnnotationPassCapabilities: {forms: httpForms, elsewhere: "set it on an Ingress, a Gateway or a route"},
	names.AnnotationWaiveGuards:      {forms: guardedForms, elsewhere: "there is no guard to waive here, so remove it"},
	names.AnnotationShareACMEAccount: {elsewhere: "it is for a ProxyGroup, so remove it here"},
	names.AnnotationDatapath:         {elsewhere: "set it on a ProxyClass"},

	names.AnnotationRateLimit:           forRequests,
	names.AnnotationMaxBodySize:         forRequests,
	names.AnnotationAuthURL:             forRequests,
	names.AnnotationAuthSignIn:          forRequests,
	names.AnnotationAuthResponseHeaders: forRequests,
	names.AnnotationAuthSkipPaths:       forRequests,
	names.AnnotationUserHeader:          forRequests,
	names.AnnotationSignIdentity:        {forms: httpForms, on: "true", elsewhere: forRequests.elsewhere},
	names.AnnotationFunnelPaths:         forFunnel,
	names.AnnotationFunnelRateLimit:     forFunnel,
}

// isOn reports whether a switch has exactly the value that turns it on.
func isOn(obj metav1.Object, key string) bool {
	return obj.GetAnnotations()[key] == annotations[key].on
}

// meansOff reports whether a switch's value plainly asks for what it gets.
func meansOff(value string) bool {
	return slices.Contains([]string{"", "false", "no", "off", "0", "disabled", "none"}, strings.ToLower(strings.TrimSpace(value)))
}

// checkMetadata warns of annotations and labels that do not do what their
// author must have meant.
func (r *report) checkMetadata(obj metav1.Object) {
	set := obj.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(set)) {
		switch known, ok := annotations[key]; {
		case r.form != FormNone && (meansAccess(key) || !ok && meantRequestGuard(key) != ""): // That has an effect, and its own finding.
		case key == names.AnnotationProblem:
		case ok:
			r.checkAnnotation(key, set[key], known)
		default:
			r.checkUnknown(key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(obj.GetLabels())) {
		_, known := annotations[key]
		_, alsoAnnotated := set[key]
		field := "metadata.labels[" + key + "]"
		switch {
		case !known || alsoAnnotated:
		case key != names.AnnotationProxyClass:
			r.warnf(ReasonAnnotationSetAsLabel, field, "%s has no effect as a label: move it to metadata.annotations", key)
		case r.misplaced(annotations[key]) && obj.GetLabels()[key] != "":
			r.warnf(ReasonIgnoredAnnotation, field, "label %s has no effect here: %s", key, annotations[key].elsewhere)
		}
	}
}

func (r *report) misplaced(a annotation) bool {
	return r.form != FormNone && !slices.Contains(a.forms, r.form)
}

func (r *report) checkAnnotation(key, value string, a annotation) {
	isSwitch := a.on != ""
	switch {
	case value == "", isSwitch && meansOff(value):
	case r.form == FormRoute && slices.ContainsFunc(a.forms, isGatewayForm) && r.misplaced(a):
		r.warnf(ReasonIgnoredAnnotation, annotationField(key), "annotation %s has no effect on a route: set it on the Gateway", key)
	case r.form == FormTailnetEgress && r.misplaced(a):
		r.warnf(ReasonIgnoredAnnotation, annotationField(key), "annotation %s has no effect on a TailnetEgress: remove it, and use the spec", key)
	case r.misplaced(a), r.form == FormNone && !slices.ContainsFunc(a.forms, isServiceForm):
		r.warnf(ReasonIgnoredAnnotation, annotationField(key), "annotation %s has no effect here: %s", key, a.elsewhere)
	case isSwitch && value != a.on:
		r.warnf(ReasonUnrecognizedValue, annotationField(key),
			"annotation %s is %q, which leaves it off: write exactly %q to turn it on", key, clip(value), a.on)
	}
}

func isServiceForm(f Form) bool {
	return f == FormService || f == FormGroupService || f == FormEgress || f == FormGroupEgress
}

// checkUnknown warns of an unknown key under one of our prefixes, and of a
// known name under a misspelt prefix.
func (r *report) checkUnknown(key string) {
	prefix, name, _ := strings.Cut(strings.ToLower(key), "/")
	ours := prefix == "tailscale.com" || prefix == "towline.dev"
	if !ours && !resemblesOurPrefix(prefix) {
		return
	}
	switch likely := likelyAnnotation(name); {
	case likely != "":
		r.warnf(ReasonUnknownAnnotation, annotationField(key),
			"annotation %q is unknown and has no effect: you may mean %s", clip(key), likely)
	case ours:
		r.warnf(ReasonUnknownAnnotation, annotationField(key),
			"annotation %q is unknown and has no effect: remove it, or check its spelling", clip(key))
	}
}
