package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/translate/gateway"
)

// DefaultGatewayClass is the class that the operator provides unless told otherwise.
const DefaultGatewayClass = gateway.DefaultClass

// gatewayKind recognizes the Gateway API's kinds, in each version that the operator reads.
func gatewayKind(apiVersion, name string) (kind, bool) {
	group, version, _ := strings.Cut(apiVersion, "/")
	definition, known := gateway.Definitions[gateway.Kind(name)]
	served := group == gatewayv1.GroupName && known && slices.Contains(definition.Versions, version)
	return kind{apiVersion, gateway.Kind(name) != gateway.KindClass, definition.Object}, served
}

func idOf(ref gateway.Ref) towlinev1.Source {
	return towlinev1.Source{Kind: towlinev1.SourceKind(ref.Kind), Namespace: ref.Namespace, Name: ref.Name}
}

// translateGateway also reports on the Gateway's ListenerSets, routes and policies.
func (v *cluster) translateGateway(gw *gatewayv1.Gateway) translate.Result {
	c := v.checker
	translation := gateway.Translate(gw, &gatewayView{cluster: v, gateway: gw}, c.options.Defaults)
	if translation.Form == translate.FormNone && len(translation.Findings) == 0 && hasOurAnnotations(gw) {
		c.addf(v.subject, translate.Warning, translate.ReasonOtherClass, "spec.gatewayClassName",
			"it has annotations for the tailnet, but its class is %.300q, so it is not served: set spec.gatewayClassName to %q, "+
				"or pass --gateway-class",
			gw.Spec.GatewayClassName, c.options.GatewayClass)
	}
	for _, report := range translation.Routes {
		route := c.byID[idOf(report.Route.Ref())]
		accepted := slices.ContainsFunc(report.Parents, func(p gatewayv1.RouteParentStatus) bool {
			return meta.IsStatusConditionTrue(p.Conditions, string(gatewayv1.RouteConditionAccepted))
		})
		c.addOnce(route, accepted, report.Faults)
		c.addOnce(route, true, report.Findings)
	}
	for _, report := range translation.Sets {
		set := c.byID[idOf(report.Ref())]
		c.addOnce(set, translation.SetAccepted(report).Status == metav1.ConditionTrue, report.Faults())
		c.addOnce(set, true, report.Findings)
	}
	for _, report := range translation.Policies {
		accepted := meta.IsStatusConditionTrue(report.Conditions(), string(gatewayv1.PolicyConditionAccepted))
		c.addOnce(c.byID[idOf(gateway.RefTo(gateway.KindPolicy, report.Policy))], accepted, report.Faults())
	}
	return translation.Result
}

// addOnce adds findings that each of an object's Gateways may come to. They are errors unless it is served.
func (c *Checker) addOnce(o *object, served bool, findings []translate.Finding) {
	for _, f := range findings {
		if !served {
			f.Level = translate.Error
		}
		if !o.told[f] {
			o.told[f] = true
			c.addf(o, f.Level, f.Reason, f.Field, "%s", f.Message)
		}
	}
}

// checkParents warns of a route whose Gateway is not among the files, while one of ours with almost that name is.
func (c *Checker) checkParents(o *object) {
	route, _ := gateway.AsRoute(o.value)
	for i, ref := range route.Parents {
		named, _ := gateway.Parent(ref, route.GetNamespace())
		if named.Kind != gateway.KindGateway || c.byID[idOf(named)] != nil {
			continue
		}
		for _, other := range c.objects {
			gw, ok := other.value.(*gatewayv1.Gateway)
			if !ok || string(gw.Spec.GatewayClassName) != c.options.GatewayClass {
				continue
			}
			if gw.Name == named.Name || gw.Namespace == named.Namespace && translate.Misspells(named.Name, gw.Name) {
				c.addf(o, translate.Warning, string(gatewayv1.RouteReasonNoMatchingParent), fmt.Sprintf("spec.parentRefs[%d]", i),
					"%.300s is not among the files, and without it nothing serves the route: you may mean %s",
					named, gateway.RefTo(gateway.KindGateway, gw))
				break
			}
		}
	}
}

// checkLoneRoute says what it can about a route or ListenerSet for the tailnet whose Gateways are elsewhere.
func (c *Checker) checkLoneRoute(o *object) {
	_, isRoute := gateway.AsRoute(o.value)
	_, isSet := o.value.(*gatewayv1.ListenerSet)
	if !isRoute && !isSet || !hasOurAnnotations(o.value) || c.hasGateway(o) {
		return
	}
	c.addf(o, translate.Info, reasonAssumed, "spec.parentRefs", "its Gateway is not among the files, so only its annotations are checked")
	_, findings := translate.RouteGuard(o.value)
	c.addOnce(o, true, findings)
}

// hasGateway reports whether a Gateway of a route or ListenerSet is among the files.
func (c *Checker) hasGateway(o *object) bool {
	return slices.ContainsFunc(gateway.References(o.value), func(ref gateway.Ref) bool {
		parent := c.byID[idOf(ref)]
		return parent != nil && (ref.Kind == gateway.KindGateway || ref.Kind == gateway.KindListenerSet && c.hasGateway(parent))
	})
}

func hasOurAnnotations(obj metav1.Object) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(obj.GetAnnotations())), names.IsOurKey)
}

// describeGateway shows each listener, and under it its rules in the order in which they are tried for one host.
func describeGateway(d *details, http *towlinev1.HTTP) {
	d.addFunnel(http)
	var common string
	for i, l := range http.Listeners() {
		allowed := describeAccess(l.Access)
		if i == 0 {
			common = allowed
			d.add("allow", allowed)
		}
		d.addIf(true, "listen", "%s on port %d, for %s", l.Protocol, l.Port, cmp.Or(l.Host, "every host"))
		d.addIf(allowed != common, "allow", "on this listener, %s", allowed)
		d.addRequestGuard(l.RequestGuard)
		d.addIf(l.Clients != nil && !l.Clients.Optional, "clients", "need a certificate")
		for _, rule := range l.Rules {
			d.addRoute(describeMatch(rule, l.Protocol)+" -> "+describeAction(rule), rule)
		}
	}
}
