package gateway

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
)

// maxAuthoritiesSize bounds the bundles for a Gateway's clients. An Exposure
// that is too large to be stored would leave the one before it in force.
const maxAuthoritiesSize = 256 << 10

// validation is one rule of spec.tls.frontend.
type validation struct {
	out                 *towlinev1.ClientValidation
	refused, unresolved faults
}

// readValidations reads spec.tls.frontend. A rule's key is its port, or 0 for the default.
func (t *translator) readValidations() {
	t.validations = map[gatewayv1.PortNumber]validation{}
	config := ptr.Deref(t.gateway.Spec.TLS, gatewayv1.GatewayTLSConfig{}).Frontend
	if config == nil {
		return
	}
	t.validations[0] = t.readValidation(config.Default.Validation, "spec.tls.frontend.default.validation")
	for i, given := range config.PerPort {
		t.validations[given.Port] = t.readValidation(given.TLS.Validation, fmt.Sprintf("spec.tls.frontend.perPort[%d].tls.validation", i))
	}
}

func (t *translator) readValidation(given *gatewayv1.FrontendTLSValidation, field string) (v validation) {
	const noAuthority = string(gatewayv1.ListenerReasonNoValidCACertificate)
	if given == nil {
		return v
	}
	v.out = &towlinev1.ClientValidation{Optional: given.Mode == gatewayv1.AllowInsecureFallback}
	from := RefTo(KindGateway, t.gateway)
	for i, ref := range given.CACertificateRefs {
		holder := Ref{Kind(ref.Kind), namespaceOr(ref.Namespace, from.Namespace), string(ref.Name)}
		field := fmt.Sprintf("%s.caCertificateRefs[%d]", field, i)
		if ref.Group != "" || holder.Kind != KindConfigMap && holder.Kind != KindSecret {
			v.unresolved.warnf(string(gatewayv1.ListenerReasonInvalidCACertificateKind), field,
				"%q is of kind %q: name a ConfigMap or a Secret, with an empty group", ref.Name, ref.Kind)
		} else if !t.permitted(from, holder) {
			v.unresolved.refuseUngranted(field, from, holder)
		} else if more, err := t.cluster.Authorities(holder); err != nil {
			v.unresolved.warnf(string(gatewayv1.ListenerReasonInvalidCACertificateRef), field, "%s %v", holder, err)
		} else {
			v.out.Authorities += more
		}
	}
	switch size := len(v.out.Authorities); {
	case !v.out.Optional && given.Mode != "" && given.Mode != gatewayv1.AllowValidOnly:
		v.refused.warnf(reasonUnsupported, field+".mode", "mode is %.300q: write AllowValidOnly or AllowInsecureFallback", given.Mode)
	case len(v.unresolved) == len(given.CACertificateRefs):
		v.refused.warnf(noAuthority, field, "no authority for client certificates can be used, so no client is served: correct caCertificateRefs")
	case t.size+size > maxAuthoritiesSize:
		v.refused.warnf(noAuthority, field, "the authorities for client certificates pass %d KiB, so no client is served: name fewer",
			maxAuthoritiesSize>>10)
	default:
		t.size += size
		t.admitsUnverified = t.admitsUnverified || v.out.Optional
	}
	return v
}

// validateClients gives a listener that terminates TLS the rule of its port.
func (t *translator) validateClients(l *listener) {
	v, own := t.validations[l.Port]
	if !own {
		v = t.validations[0]
	}
	l.out.Clients, l.refused, l.unresolved = v.out, append(l.refused, v.refused...), append(l.unresolved, v.unresolved...)
}

// identity is the certificate that a Gateway presents to its backends.
type identity struct {
	// secret is nil if the reference cannot be followed.
	secret     *towlinev1.SecretRef
	unresolved faults
}

func (t *translator) readIdentity() {
	ref := identityRef(t.gateway)
	if ref == nil {
		return
	}
	t.identity = &identity{}
	secret, _, ok := t.keyPair(RefTo(KindGateway, t.gateway), *ref,
		string(gatewayv1.GatewayReasonInvalidClientCertificateRef), "spec.tls.backend.clientCertificateRef", &t.identity.unresolved)
	if ok {
		t.identity.secret = new(towlinev1.SecretRef(secret.Key()))
	}
	t.findings = append(t.findings, t.identity.unresolved...)
}

func identityRef(gw *gatewayv1.Gateway) *gatewayv1.SecretObjectReference {
	return ptr.Deref(ptr.Deref(gw.Spec.TLS, gatewayv1.GatewayTLSConfig{}).Backend, gatewayv1.GatewayBackendTLS{}).ClientCertificateRef
}

// tlsReferences lists the objects that a Gateway's spec.tls names.
func tlsReferences(gw *gatewayv1.Gateway) (refs []Ref) {
	if ref := identityRef(gw); ref != nil {
		refs = append(refs, Ref{KindSecret, namespaceOr(ref.Namespace, gw.Namespace), string(ref.Name)})
	}
	frontend := ptr.Deref(ptr.Deref(gw.Spec.TLS, gatewayv1.GatewayTLSConfig{}).Frontend, gatewayv1.FrontendTLSConfig{})
	for _, config := range append([]gatewayv1.TLSPortConfig{{TLS: frontend.Default}}, frontend.PerPort...) {
		for _, ref := range ptr.Deref(config.TLS.Validation, gatewayv1.FrontendTLSValidation{}).CACertificateRefs {
			refs = append(refs, Ref{Kind(ref.Kind), namespaceOr(ref.Namespace, gw.Namespace), string(ref.Name)})
		}
	}
	return refs
}

// OptionalConditions are those that a Gateway has only with some settings.
var OptionalConditions = []string{
	string(gatewayv1.GatewayConditionResolvedRefs), string(gatewayv1.GatewayConditionInsecureFrontendValidationMode),
	ConditionRoutesServed,
}

// tlsConditions gives the OptionalConditions that apply.
func (t *Translation) tlsConditions() (conditions []metav1.Condition) {
	if t.identity != nil {
		conditions = append(conditions, unless(t.identity.unresolved, gatewayv1.GatewayConditionResolvedRefs, allResolved))
	}
	if t.admitsUnverified {
		insecure := holds(gatewayv1.GatewayConditionInsecureFrontendValidationMode,
			"clients without a valid certificate are served too, as a mode in spec.tls.frontend is AllowInsecureFallback")
		insecure.Reason = string(gatewayv1.GatewayReasonConfigurationChanged)
		conditions = append(conditions, insecure)
	}
	return conditions
}
