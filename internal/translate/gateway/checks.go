package gateway

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
)

const (
	// reasonUnsupported is the reason for a setting that Towline does not implement.
	reasonUnsupported = string(gatewayv1.RouteReasonUnsupportedValue)
	// reasonIgnored is the same for one that can be left out without harm.
	reasonIgnored = "IgnoredField"
)

// faults are the findings about one object, or one part of it.
type faults []translate.Finding

func (f *faults) addf(level translate.Level, reason, field, format string, args ...any) {
	*f = append(*f, translate.Finding{Level: level, Reason: reason, Field: field, Message: fmt.Sprintf(format, args...)})
}

func (f *faults) warnf(reason, field, format string, args ...any) {
	f.addf(translate.Warning, reason, field, format, args...)
}

func (f *faults) errorf(reason, field, format string, args ...any) {
	f.addf(translate.Error, reason, field, format, args...)
}

func (t *translator) checkClass(class *gatewayv1.GatewayClass) {
	const field = "spec.gatewayClassName"
	name := t.gateway.Spec.GatewayClassName
	switch {
	case class == nil:
		t.findings.errorf(translate.ReasonInvalidGateway, field,
			"GatewayClass %q does not exist: create it with controllerName %s, or name another", name, names.GatewayController)
	case class.Spec.ParametersRef != nil:
		t.findings.errorf(string(gatewayv1.GatewayReasonInvalidParameters), field, "GatewayClass %q is not accepted: %s", name, noParameters)
	}
}

// checkAddresses accepts only a request for any IP address, since the control plane picks it.
func (t *translator) checkAddresses() {
	for i, address := range t.gateway.Spec.Addresses {
		field := fmt.Sprintf("spec.addresses[%d]", i)
		switch kind := ptr.Deref(address.Type, gatewayv1.IPAddressType); {
		case kind != gatewayv1.IPAddressType:
			t.findings.errorf(string(gatewayv1.GatewayReasonUnsupportedAddress), field,
				"%s has type %q: remove it, and choose the tailnet name with annotation %s", field, kind, names.AnnotationHostname)
		case address.Value != "":
			t.findings.errorf(string(gatewayv1.GatewayReasonAddressNotUsable), field,
				"%s asks for %q, but the control plane picks the address: remove it. On Headscale, annotation %s pins a ProxyGroup's",
				field, address.Value, names.AnnotationAddress)
		}
	}
}

func (t *translator) checkInfrastructure() {
	const field = "spec.infrastructure"
	infrastructure := ptr.Deref(t.gateway.Spec.Infrastructure, gatewayv1.GatewayInfrastructure{})
	if infrastructure.ParametersRef != nil {
		t.findings.errorf(string(gatewayv1.GatewayReasonInvalidParameters), field+".parametersRef", "%s", noParameters)
	}
	if len(infrastructure.Labels)+len(infrastructure.Annotations) == 0 {
		return
	}
	t.findings.warnf(reasonIgnored, field,
		"the labels and annotations in %s are not applied: put Towline's own in metadata.annotations, "+
			"and those for the proxy's Pod in a ProxyClass", field)
	for _, key := range slices.Sorted(maps.Keys(infrastructure.Annotations)) {
		t.refuseMisplacedGuard(field+".annotations", string(key), string(infrastructure.Annotations[key]))
	}
	for _, key := range slices.Sorted(maps.Keys(infrastructure.Labels)) {
		t.refuseMisplacedGuard(field+".labels", string(key), string(infrastructure.Labels[key]))
	}
}

// refuseMisplacedGuard closes the Gateway for an entry of its infrastructure that would be a guard among its own annotations.
func (t *translator) refuseMisplacedGuard(field, key, value string) {
	moved := map[string]string{key: value, names.AnnotationWaiveGuards: t.gateway.Annotations[names.AnnotationWaiveGuards]}
	if guard, _ := translate.ParseGuard(&metav1.ObjectMeta{Annotations: moved}); guard.Protects() {
		t.guard.Access = &towlinev1.Access{}
		t.findings.warnf(translate.ReasonInvalidAccess, field,
			translate.RefusesAll+", because %q in spec.infrastructure looks like an access rule: move it to metadata.annotations", key)
	}
}

// checkUnsupported covers the Gateway's remaining fields, none of which keeps a caller out.
func (t *translator) checkUnsupported() {
	spec := t.gateway.Spec
	if spec.DefaultScope != "" && spec.DefaultScope != gatewayv1.GatewayDefaultScopeNone {
		t.findings.warnf(reasonIgnored, "spec.defaultScope", "default Gateways are not supported: name this one in each route's parentRefs")
	}
}
