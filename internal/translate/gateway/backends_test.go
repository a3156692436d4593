package gateway_test

import (
	"fmt"
	"strings"
	"testing"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/translate/gateway"
)

// withOneRule translates, in a namespace without limits, a route with one rule and the ExternalName "alias".
func withOneRule(t *testing.T, rule, externalName string) *gateway.Translation {
	c := load(t, fmt.Sprintf(`{kind: Gateway, metadata: {name: gw}, spec: {gatewayClassName: tailscale, listeners: [{name: a, protocol: HTTP, port: 80}]}}
---
{kind: HTTPRoute, metadata: {name: r}, spec: {parentRefs: [{name: gw}], rules: [%s]}}
---
{kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: %s}}`, rule, externalName))
	return gateway.Translate(all[*gatewayv1.Gateway](c, nil)[0], c, translate.Defaults{Tags: defaults.Tags})
}

func TestARouteFollowsAnExternalName(t *testing.T) {
	const rule = "{backendRefs: [{name: alias, port: 8080}]}"
	target := withOneRule(t, rule, "192.0.2.7").Spec.HTTP.Listeners()[0].Rules[0].Targets[0]
	if target.Invalid || fmt.Sprint(target.Backend.Addresses) != "[192.0.2.7:8080]" {
		t.Errorf("the target is %+v", target)
	}
	if faults := withOneRule(t, rule, "127.0.0.1").Routes[0].Faults; len(faults) != 1 || faults[0].Reason != "BackendNotFound" {
		t.Errorf("for loopback, the faults are %+v", faults)
	}
}

func TestAFilterOnAFramingHeaderIsSkippedWithAWarning(t *testing.T) {
	got := withOneRule(t, `{backendRefs: [{name: web, port: 80}], filters: [
  {type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: Connection, value: close}]}},
  {type: RequestHeaderModifier, requestHeaderModifier: {remove: [content-length]}}]}`, "unused")
	route, targets := got.Routes[0], got.Spec.HTTP.Listeners()[0].Rules[0].Targets
	if len(targets) != 1 || len(route.Faults) > 0 || strings.Count(fmt.Sprint(route.Findings), "is skipped") != 2 {
		t.Errorf("the targets are %+v, the faults %+v and the findings %+v", targets, route.Faults, route.Findings)
	}
}
