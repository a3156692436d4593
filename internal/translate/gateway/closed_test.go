package gateway_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/translate/gateway"
)

const (
	guarded = "annotations: {towline.dev/allow: alice@example.com}"
	toWeb   = "backendRefs: [{name: web, port: 80}]"
	// openRoute takes every request that no other route does.
	openRoute = "{kind: HTTPRoute, metadata: {name: open}, spec: {parentRefs: [{name: gw}], rules: [{" + toWeb + "}]}}"
)

func listenersOf(t *testing.T, documents ...string) []towlinev1.Listener {
	t.Helper()
	return load(t, strings.Join(documents, "\n---\n")).translate().Asked.HTTP.Listeners()
}

func TestAListenerThatIsNotServedKeepsItsHost(t *testing.T) {
	const wide = "{name: wide, protocol: HTTPS, port: 443, hostname: '*.example.com', tls: {certificateRefs: [{name: tls}]}}"
	admin := func(name, rest string) string {
		return fmt.Sprintf("{name: %s, protocol: HTTPS, hostname: admin.example.com, %s}", name, rest)
	}
	standIn := []towlinev1.Listener{{
		Name: "admin", Protocol: towlinev1.ListenHTTPS, Port: 443, Host: "admin.example.com",
		Certificates: []towlinev1.SecretRef{{Namespace: namespace, Name: "tls"}},
	}}
	for name, c := range map[string]struct {
		listeners string
		want      []towlinev1.Listener
	}{
		"no certificate":  {admin("admin", "port: 443, tls: {certificateRefs: [{name: missing}]}"), standIn},
		"no grant":        {admin("admin", "port: 443, tls: {certificateRefs: [{name: tls, namespace: vault}]}"), standIn},
		"a bad option":    {admin("admin", "port: 443, tls: {options: {a: b}}"), standIn},
		"a conflict":      {admin("admin", "port: 443") + ", " + admin("twin", "port: 443"), standIn},
		"on another port": {admin("admin", "port: 8443, tls: {options: {a: b}}"), []towlinev1.Listener{}},
	} {
		got := listenersOf(t,
			"{kind: Gateway, metadata: {name: gw}, spec: {gatewayClassName: tailscale, listeners: ["+wide+", "+c.listeners+"]}}", openRoute)
		if diff := cmp.Diff(c.want, got[1:]); diff != "" || len(got[0].Rules) != 1 {
			t.Errorf("%s: the wide listener has %d rules, and the others differ (-want +got):\n%s", name, len(got[0].Rules), diff)
		}
	}
}

func TestARouteThatLosesItsHostKeepsItsGuardedPaths(t *testing.T) {
	calls := func(metadata, matches string) []towlinev1.Rule {
		return listenersOf(t, plainGateway, openRoute,
			"{kind: GRPCRoute, metadata: {name: calls, "+metadata+
				"}, spec: {parentRefs: [{name: gw}], rules: [{matches: ["+matches+"], "+toWeb+"}]}}")[0].Rules
	}
	const service = "{method: {service: shop.Admin}}"
	want := towlinev1.Rule{Name: "GRPCRoute apps/calls", Match: towlinev1.Match{Path: "/shop.Admin"},
		Guard: towlinev1.Guard{Access: &towlinev1.Access{}}}
	if rules := calls(guarded, service); len(rules) != 2 || !cmp.Equal(rules[0], want) {
		t.Errorf("the open route takes the guarded calls: %+v", rules)
	}
	for name, rules := range map[string][]towlinev1.Rule{"is open": calls("", service), "names no path": calls(guarded, "")} {
		if len(rules) != 1 {
			t.Errorf("a route that %s takes requests from the older one: %+v", name, rules)
		}
	}
}

func TestOpenRoutesCannotCrowdOutAGuardedOne(t *testing.T) {
	route := func(name, metadata string) string {
		return fmt.Sprintf(
			"{kind: HTTPRoute, metadata: {name: %[1]s, %s}, spec: {parentRefs: [{name: gw}], rules: [{matches: [{path: {value: "+
				"/%[1]s/%[3]s}}], %s}]}}",
			name, metadata, strings.Repeat("x", 100<<10), toWeb)
	}
	documents := []string{plainGateway}
	for i := range 14 {
		documents = append(documents, route(fmt.Sprint("open-", i), ""))
	}
	rules := listenersOf(t, append(documents, route("admin", guarded))...)[0].Rules
	if len(rules) > 14 || !slices.ContainsFunc(rules, func(r towlinev1.Rule) bool { return r.Access != nil }) {
		t.Errorf("%d rules have a place, and the guarded one must be among fewer than 15", len(rules))
	}
}

func gatewayWith(metadata, spec string) string {
	return "{kind: Gateway, metadata: {name: gw, " + metadata + "}, " +
		"spec: {gatewayClassName: tailscale, listeners: [{name: http, protocol: HTTP, port: 80}], " + spec + "}}"
}

func TestAGuardInTheInfrastructureRefusesEveryCaller(t *testing.T) {
	const ranges = "nginx.ingress.kubernetes.io/whitelist-source-range"
	for _, c := range []struct {
		metadata, infrastructure string
		closed                   bool
	}{
		{"", guarded, true},
		{"", "labels: {towline.dev/allow: 100.64.0.7}", true},
		{"", "annotations: {" + ranges + ": 100.64.8.0/24}", true},
		{"", "annotations: {konghq.com/plugins: login}", true},
		{"annotations: {towline.dev/waive-guards: " + ranges + "}", "annotations: {" + ranges + ": 100.64.8.0/24}", false},
		{"", "annotations: {alb.ingress.kubernetes.io/auth-type: none}, labels: {team: shop}", false},
	} {
		got := listenersOf(t, gatewayWith(c.metadata, "infrastructure: {"+c.infrastructure+"}"))[0]
		if cmp.Equal(got.Access, &towlinev1.Access{}) != c.closed {
			t.Errorf("with %+v, the listener admits %+v", c, got.Access)
		}
	}
}

func TestConditionsShowThatAnotherControllersGuardRefusesEveryCaller(t *testing.T) {
	const foreign = "annotations: {konghq.com/plugins: login}"
	route := "{kind: HTTPRoute, metadata: {name: web, " + foreign + "}, spec: {parentRefs: [{name: gw}], rules: [{" + toWeb + "}]}}"
	got := load(t, gatewayWith(foreign, "")+"\n---\n"+route).translate()
	status := got.Status(gateway.Standing{Confirmed: true, Identity: &towlinev1.ExposureStatus{}})
	if !meta.IsStatusConditionFalse(status.Conditions, "Programmed") {
		t.Errorf("the Gateway has %+v", status.Conditions)
	}
	if accepted := meta.FindStatusCondition(got.Routes[0].Parents[0].Conditions, "Accepted"); accepted.Reason != translate.ReasonForeignGuard {
		t.Errorf("the route has %+v", accepted)
	}
}

func TestARuleWithAFilterThatIsNotEnforcedReachesNoBackend(t *testing.T) {
	for _, filter := range []string{
		"{type: CORS, cors: {allowOrigins: ['example.com']}}",
		"{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: api, port: 80}}}",
		"{type: ExtensionRef, extensionRef: {group: example.com, kind: Login, name: sso}}",
	} {
		filters := "filters: [" + filter + "]"
		for _, action := range []string{filters + ", " + toWeb, "backendRefs: [{name: web, port: 80, " + filters + "}]"} {
			rules := listenersOf(t, plainGateway, openRoute, "{kind: HTTPRoute, metadata: {name: admin}, "+
				"spec: {parentRefs: [{name: gw}], rules: [{matches: [{path: {value: /admin}}], "+action+"}]}}")[0].Rules
			if len(rules) != 2 || rules[0].Match.Path != "/admin" || len(rules[0].Targets) > 0 {
				t.Errorf("with %s, the rules are %+v", action, rules)
			}
		}
	}
}

func TestAnchorsInACallsExpression(t *testing.T) {
	for _, method := range []string{`Get|Put`, `^(Get|Put)$`, `^Get$|^Put$`, `(?i)^get$|\Aput\z`, `Get|Put|[^a-z]\$`} {
		rules := listenersOf(t, plainGateway, "{kind: GRPCRoute, metadata: {name: calls}, spec: {parentRefs: [{name: gw}], "+
			"rules: [{matches: [{method: {type: RegularExpression, method: '"+method+"'}}]}]}}")[0].Rules
		path, err := regexp.Compile("^(?:" + rules[0].Match.Path + ")$")
		if err != nil || !path.MatchString("/shop/Get") || !path.MatchString("/shop/Put") || path.MatchString("/shop/Gets") {
			t.Errorf("%s became %s (%v)", method, rules[0].Match.Path, err)
		}
	}
}
