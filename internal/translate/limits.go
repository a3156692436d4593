package translate

import (
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"tailscale.com/net/tsaddr"

	"github.com/towline-k8s/towline/internal/contract/names"
)

// ReasonNotSupported is the reason of a finding about what the control plane lacks.
const ReasonNotSupported = "NotSupportedByControlPlane"

// Limit says what a translated object asks for that its control plane cannot
// do, or would not refuse though it should. It takes that out where the rest is still of use.
func Limit(result Result, obj metav1.Object, can ControlPlane, d Defaults) Result {
	if result.Spec == nil {
		return result
	}
	r, spec := &report{form: result.Form, findings: slices.Clip(result.Findings)}, result.Spec.DeepCopy()
	if spec.HTTP != nil && spec.HTTP.Funnel && !can.Funnel {
		spec.HTTP.Funnel = false
		key := names.AnnotationFunnel
		if !isOn(obj, key) {
			key = names.AnnotationFunnelPaths
		}
		r.warnf(ReasonNotSupported, annotationField(key),
			"%s has no Funnel, so the site is served on the tailnet only: remove annotation %s, and use another ingress controller for the internet",
			can.Product, key)
	}
	if spec.Router != nil && spec.Router.AppConnector && !can.AppConnectors {
		r.invalidf("spec.appConnector",
			"%s has no app connectors: list the app's addresses in spec.subnetRouter.advertiseRoutes instead", can.Product)
	}
	if spec.Shared != nil && spec.Shared.Address != "" && can.Services {
		spec.Shared.Address = ""
		r.warnf(ReasonIgnoredAnnotation, annotationField(names.AnnotationAddress),
			"annotation %s has no effect on %s, which picks the address itself and shares it between clusters by hostname",
			names.AnnotationAddress, can.Product)
	}
	r.checkEntitlements(spec, obj, can, d)
	limited := r.result(spec)
	limited.Asked, limited.Closed = result.Asked, result.Closed
	return limited
}

// pinnedAddress is the shared address that an object asks for, or "".
func (r *report) pinnedAddress(obj metav1.Object) string {
	text := strings.TrimSpace(obj.GetAnnotations()[names.AnnotationAddress])
	if addr, _ := netip.ParseAddr(text); text != "" && (!addr.Is4() || !tsaddr.IsTailscaleIP(addr)) {
		r.invalidf(annotationField(names.AnnotationAddress),
			"annotation %s is %q: write one IPv4 address inside 100.64.0.0/10, such as 100.101.0.10", names.AnnotationAddress, clip(text))
	}
	return text
}
