// Package gateway translates a Gateway, with its routes and the policies of
// their backends, into one Exposure and the statuses that the Gateway API
// defines. Like package translate it is pure.
//
// It fails closed. Whatever it cannot serve as written keeps its place and
// answers with an error, so that no wider route takes that traffic.
package gateway

import (
	"crypto/x509"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
)

// Cluster looks up what a Gateway leads to. Each method returns nil or empty
// for what is absent.
type Cluster interface {
	translate.Cluster
	// Serves reports whether a kind's CRD is installed.
	Serves(kind Kind) bool
	GatewayClass(name string) *gatewayv1.GatewayClass
	// Routes lists the routes that name a Gateway or ListenerSet as a parent.
	Routes(parent Ref) []Route
	// ListenerSets lists those that name a Gateway.
	ListenerSets(gateway types.NamespacedName) []*gatewayv1.ListenerSet
	ReferenceGrants(namespace string) []gatewayv1.ReferenceGrant
	// Policies lists the BackendTLSPolicies that target a Service.
	Policies(service types.NamespacedName) []*gatewayv1.BackendTLSPolicy
	// Selects reports whether a namespace's labels match.
	Selects(selector labels.Selector, namespace string) bool
	// Certificate gives the leaf in a TLS Secret, or nil if that is sound but
	// unknown. The error completes a sentence that begins with the Secret.
	Certificate(secret types.NamespacedName) (*x509.Certificate, error)
	// Authorities gives the PEM bundle in a ConfigMap or Secret. The error is worded as Certificate's.
	Authorities(holder Ref) (string, error)
	// HoldsCopy reports whether the Gateway's proxies have a good copy of a TLS Secret.
	HoldsCopy(secret types.NamespacedName) bool
}

// Translation is what becomes of one Gateway.
type Translation struct {
	translate.Result
	// Routes has every route that names the Gateway or one of Sets, oldest first.
	Routes []RouteReport
	// Policies has every BackendTLSPolicy of a Service that an attached route uses.
	Policies []*PolicyReport
	// Sets has every ListenerSet that names the Gateway, oldest first.
	Sets []*SetReport
	// Standing is left to the caller, for the status of Sets.
	Standing *Standing

	// own are the Gateway's listeners, and listeners those and then the ones of Sets.
	own, listeners []*listener
	// identity is nil unless the Gateway names a certificate for its backends.
	identity         *identity
	admitsUnverified bool
}

// translator gathers one Translation.
type translator struct {
	gateway     *gatewayv1.Gateway
	cluster     Cluster
	guard       towlinev1.Guard
	findings    faults
	defaults    translate.Defaults
	parents     []Ref
	validations map[gatewayv1.PortNumber]validation
	// size is the length so far of the authorities, ListenerSets and rules, as they are stored.
	size int
	Translation
}

// Translate translates a Gateway. One of another controller has FormNone.
func Translate(gw *gatewayv1.Gateway, c Cluster, d translate.Defaults) *Translation {
	class := c.GatewayClass(string(gw.Spec.GatewayClassName))
	if !Served(gw, class) {
		return &Translation{Result: Unserved(gw, class)}
	}
	t := &translator{gateway: gw, cluster: c, defaults: d}
	t.guard, t.findings = translate.ParseGuard(gw)
	t.findings = append(t.findings, t.resolveAuthenticators(&t.guard, KindGateway, gw)...)
	t.checkClass(class)
	t.checkAddresses()
	t.checkInfrastructure()
	t.checkUnsupported()
	t.readValidations()
	t.readIdentity()
	t.readListeners()
	t.attachRoutes()
	t.checkRoutes()
	listeners := t.served() // It adds findings.
	t.Result = translate.Gateway(gw, listeners, t.findings, c, d)
	return &t.Translation
}

// Parents lists what the routes of a Gateway may name: itself, and its ListenerSets.
func (t *Translation) Parents(gateway Ref) []Ref {
	parents := []Ref{gateway}
	for _, r := range t.Sets {
		parents = append(parents, r.Ref())
	}
	return parents
}

// Served reports whether a Gateway with this class, which may be nil, is ours. Losing its class does not cost a running one its device.
func Served(gw *gatewayv1.Gateway, class *gatewayv1.GatewayClass) bool {
	return Ours(class) || class == nil && slices.Contains(gw.Finalizers, names.Finalizer)
}

// served gives the listeners that can be served, and stand-ins for the others.
func (t *translator) served() (all []towlinev1.Listener) {
	for _, l := range t.listeners {
		if l.served() {
			l.out.Rules = l.orderedRules()
			all = append(all, l.out)
		}
	}
	all = append(all, t.standIns(all)...)
	if translate.RedirectsHTTP(t.gateway) {
		all = append(all, t.redirectListeners(all)...)
	}
	return all
}

// standIns keep the hosts of the listeners that cannot be served from a wider
// listener, whose routes lack their access rules. Each is that wider one without its routes.
func (t *translator) standIns(served []towlinev1.Listener) (added []towlinev1.Listener) {
	for _, l := range t.listeners {
		if l.served() || l.void {
			continue
		}
		var taker *towlinev1.Listener
		for _, other := range slices.Concat(served, added) {
			samePort := other.Port == l.Port && other.Protocol.Transport() == l.out.Protocol.Transport()
			if samePort && includes(other.Host, l.out.Host) && (taker == nil || includes(taker.Host, other.Host)) {
				taker = &other
			}
		}
		if taker != nil && taker.Host != l.out.Host {
			taker.Name, taker.Host, taker.Rules = l.out.Name, l.out.Host, nil
			added = append(added, *taker)
		}
	}
	return added
}

// redirectListeners lead from port 80 to the first HTTPS listener of each host. A ListenerSet's
// HTTP listener on that port displaces them only for its hosts, and any other listener for all.
func (t *translator) redirectListeners(served []towlinev1.Listener) (added []towlinev1.Listener) {
	const port, field = 80, "metadata.annotations[" + names.AnnotationHTTPRedirect + "]"
	holders := slices.DeleteFunc(slices.Clone(t.listeners), func(l *listener) bool {
		return l.Port != port || l.Protocol == gatewayv1.UDPProtocolType || l.void
	})
	for _, l := range served {
		displaced := slices.ContainsFunc(holders, func(h *listener) bool {
			return h.owner.Kind == KindGateway || h.out.Protocol != towlinev1.ListenHTTP || includes(h.out.Host, l.Host)
		})
		if l.Protocol == towlinev1.ListenHTTPS && !displaced &&
			!slices.ContainsFunc(added, func(a towlinev1.Listener) bool { return a.Host == l.Host }) {
			redirect := towlinev1.Filters{Redirect: &towlinev1.Redirect{Status: 301, Scheme: "https", Port: l.Port}}
			added = append(added, towlinev1.Listener{
				Name: l.Name, Protocol: towlinev1.ListenHTTP, Port: port, Host: l.Host, Guard: t.guard, Rules: []towlinev1.Rule{{Filters: redirect}},
			})
		}
	}
	if len(holders) > 0 && len(added) == 0 {
		t.findings.warnf(translate.ReasonIgnoredAnnotation, field,
			"annotation %s has no effect while a listener has port 80: remove one, or attach an HTTPRoute with a RequestRedirect filter",
			names.AnnotationHTTPRedirect)
	}
	return added
}
