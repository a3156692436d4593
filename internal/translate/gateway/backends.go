package gateway

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
)

// reasonBackendTLS is the reason for a backend whose BackendTLSPolicy cannot be followed.
const reasonBackendTLS = "InvalidBackendTLS"

// appProtocols says how to speak to a Service port, by its appProtocol in lower case.
var appProtocols = map[string]towlinev1.BackendProtocol{
	"":                  towlinev1.BackendHTTP,
	"tcp":               towlinev1.BackendHTTP,
	"http":              towlinev1.BackendHTTP,
	"kubernetes.io/ws":  towlinev1.BackendHTTP,
	"kubernetes.io/h2c": towlinev1.BackendH2C,
	"h2c":               towlinev1.BackendH2C,
	"http2":             towlinev1.BackendH2C,
	"grpc":              towlinev1.BackendH2C,
	"https":             towlinev1.BackendHTTPS,
	"kubernetes.io/wss": towlinev1.BackendHTTPS,
}

// backend finds where a reference leads, or notes why it leads nowhere.
func (c *compiler) backend(ref gatewayv1.BackendObjectReference, field string) (towlinev1.Backend, bool) {
	svc, port, ok := c.servicePort(ref, field)
	if !ok {
		return towlinev1.Backend{}, false
	}
	backend, ok := c.addresses(svc, port, field)
	if !ok {
		return towlinev1.Backend{}, false
	}
	if c.route.Kind.speaksHTTP() {
		if backend.Protocol, ok = appProtocols[strings.ToLower(ptr.Deref(port.AppProtocol, ""))]; !ok {
			c.unresolved.warnf(string(gatewayv1.RouteReasonUnsupportedProtocol), field,
				"port %d of %s has appProtocol %q: remove that, or write http, https, kubernetes.io/h2c, kubernetes.io/ws or kubernetes.io/wss",
				port.Port, RefTo(KindService, svc), *port.AppProtocol)
			return towlinev1.Backend{}, false
		}
	} else if !backend.NeedsEndpoints() {
		backend = backend.Unbalanced()
	}
	if backend.TLS, ok = c.backendTLS(svc, port, field); !ok {
		return towlinev1.Backend{}, false
	}
	return backend, true
}

func (c *compiler) addresses(svc *corev1.Service, port corev1.ServicePort, field string) (backend towlinev1.Backend, ok bool) {
	var err error
	if svc.Spec.Type == corev1.ServiceTypeExternalName {
		backend, err = translate.ExternalBackend(svc, port, c.cluster, c.defaults.Tenants)
	} else {
		backend, err = translate.ServiceBackend(svc, port, c.cluster)
	}
	if errors.Is(err, translate.ErrUnresolved) {
		c.unresolved.warnf(string(gatewayv1.RouteReasonBackendNotFound), field, "%v", err)
	} else if err != nil {
		c.unresolved.warnf(translate.ReasonRefNotPermitted, field, "%v", err)
	}
	return backend, err == nil
}

func (c *compiler) servicePort(ref gatewayv1.BackendObjectReference, field string) (*corev1.Service, corev1.ServicePort, bool) {
	const notFound = string(gatewayv1.RouteReasonBackendNotFound)
	service := Ref{KindService, namespaceOr(ref.Namespace, c.route.GetNamespace()), string(ref.Name)}
	if !isCore(ref.Group, ref.Kind, KindService) {
		c.unresolved.warnf(string(gatewayv1.RouteReasonInvalidKind), field,
			"backend %q is not a Service: remove its group and kind, and name a Service", ref.Name)
		return nil, corev1.ServicePort{}, false
	}
	if !c.permitted(c.route.Ref(), service) {
		c.unresolved.refuseUngranted(field, c.route.Ref(), service)
		return nil, corev1.ServicePort{}, false
	}
	protocol := corev1.ProtocolTCP
	if c.route.Kind == KindUDPRoute {
		protocol = corev1.ProtocolUDP
	}
	switch svc := c.cluster.Service(service.Namespace, service.Name); {
	case svc == nil:
		c.unresolved.warnf(notFound, field, "there is no %s: create it, or correct the name", service)
	case ref.Port == nil:
		c.unresolved.warnf(notFound, field, "the reference to %s has no port: add one of the Service's", service)
	default:
		for _, port := range translate.WithImpliedPort(svc, protocol, *ref.Port).Spec.Ports {
			if port.Port == *ref.Port && cmp.Or(port.Protocol, corev1.ProtocolTCP) == protocol {
				return svc, port, true
			}
		}
		c.unresolved.warnf(notFound, field, "%s has no %s port %d: name the Service's port, not its targetPort", service, protocol, *ref.Port)
	}
	return nil, corev1.ServicePort{}, false
}

// backendTLS applies the BackendTLSPolicy of a port. A policy that cannot be
// followed closes the backend, rather than leave its traffic in the clear.
func (c *compiler) backendTLS(svc *corev1.Service, port corev1.ServicePort, field string) (*towlinev1.BackendTLS, bool) {
	relaysOpened := slices.ContainsFunc(c.on, func(l *listener) bool { return l.out.Protocol == towlinev1.ListenTLS })
	if len(c.on) == 0 || !c.route.Kind.speaksHTTP() && !relaysOpened {
		return nil, true
	}
	policy := c.policyFor(svc, port)
	switch {
	case policy == nil:
		return nil, true
	case relaysOpened:
		c.unresolved.warnf(reasonBackendTLS, field,
			"%s asks for TLS, which is added only to HTTP and gRPC: set the listener's tls.mode to Passthrough", RefTo(KindPolicy, policy.Policy))
	case policy.tls == nil:
		c.unresolved.warnf(reasonBackendTLS, field, "%s is not accepted: correct what its status names", RefTo(KindPolicy, policy.Policy))
	case c.identity == nil:
		return policy.tls, true
	case c.identity.secret == nil:
		c.unresolved.warnf(reasonBackendTLS, field, "the Gateway's certificate for backends cannot be used: correct what its status names")
	default:
		mutual := *policy.tls
		mutual.Certificate = c.identity.secret
		return &mutual, true
	}
	return nil, false
}
