package gateway_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate/gateway"
)

func annotatedRoute(kind, annotations string) string {
	return "{kind: " + kind + ", metadata: {name: web, annotations: {" + annotations + "}}, " +
		"spec: {parentRefs: [{name: gw}], rules: [{" + toWeb + "}]}}"
}

func TestARoutesRequestGuardIsEnforcedOrAdmitsNobody(t *testing.T) {
	const (
		login = "towline.dev/auth-url: 'http://api.auth/verify'"
		grant = `{kind: ReferenceGrant, metadata: {name: g, namespace: auth}, spec: {to: [{group: "", kind: Service}],
  from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: ` + namespace + `}]}}`
		gw = "{kind: Gateway, metadata: {name: gw}, spec: {gatewayClassName: tailscale, " +
			"listeners: [{name: http, protocol: HTTP, port: 80}, {name: tcp, protocol: TCP, port: 7}]}}"
	)
	for name, c := range map[string]struct {
		documents []string
		refusal   string
	}{
		"granted":        {[]string{annotatedRoute("HTTPRoute", login+", towline.dev/sign-identity: 'true'"), grant}, ""},
		"not granted":    {[]string{annotatedRoute("HTTPRoute", login)}, "add a ReferenceGrant in namespace auth from HTTPRoute"},
		"no requests":    {[]string{annotatedRoute("TCPRoute", "towline.dev/rate-limit: 5/s")}, "use an HTTPRoute"},
		"the site's cap": {[]string{annotatedRoute("HTTPRoute", "towline.dev/funnel-rate-limit: 9999/s")}, "move it to the Gateway"},
	} {
		got := load(t, strings.Join(append(c.documents, gw), "\n---\n")).translate()
		listeners := got.Asked.HTTP.Listeners()
		rule, accepted := append(listeners[0].Rules, listeners[1].Rules...)[0], got.Routes[0].Parents[0].Conditions[0]
		if cmp.Equal(rule.Access, &towlinev1.Access{}) != (c.refusal != "") || !strings.Contains(accepted.Message, c.refusal) {
			t.Errorf("%s: %+v, %+v", name, rule.Guard, accepted)
		}
		if c.refusal != "" {
			continue
		}
		watched := slices.Contains(gateway.References(got.Routes[0].Route.Object),
			gateway.Ref{Kind: gateway.KindService, Namespace: "auth", Name: "api"})
		if len(rule.Authenticators[0].Backend.Addresses) != 1 || rule.SignedFor[0].Kind != "HTTPRoute" || !watched {
			t.Errorf("%s: %+v; its Service is watched: %t", name, rule.Guard, watched)
		}
	}
}

func TestAGatewaysGuardClosesOrWarnsOfTheListenersThatItCannotGuard(t *testing.T) {
	for annotation, served := range map[string]int{
		"towline.dev/rate-limit: 5/s": 2, "towline.dev/max-body-size: 1Ki": 2,
		"towline.dev/auth-url: 'http://api'": 1, "towline.dev/user-header: X-User": 1,
	} {
		got := load(t, "{kind: Gateway, metadata: {name: gw, annotations: {"+annotation+"}}, spec: {gatewayClassName: tailscale, "+
			"listeners: [{name: http, protocol: HTTP, port: 80}, {name: tcp, protocol: TCP, port: 7}]}}").translate()
		listeners, status := got.Asked.HTTP.Listeners(), got.Status(gateway.Standing{Identity: &towlinev1.ExposureStatus{}})
		if len(listeners) != served || !listeners[0].Demands() && !listeners[0].StatesIdentity() ||
			!strings.Contains(fmt.Sprint(got.Findings), "move the annotation to the HTTPRoutes") ||
			meta.IsStatusConditionTrue(status.Listeners[1].Conditions, "Accepted") != (served == 2) {
			t.Errorf("%s: %+v, %+v", annotation, listeners, status.Listeners[1])
		}
	}
}
