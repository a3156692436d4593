package gateway_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/cert"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/apis/v1alpha2"
	"sigs.k8s.io/gateway-api/apis/v1alpha3"
	"sigs.k8s.io/gateway-api/apis/v1beta1"
	"sigs.k8s.io/gateway-api/pkg/consts"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/translate/gateway"
	"github.com/towline-k8s/towline/test/must"
)

const plainGateway = "{kind: Gateway, metadata: {name: gw}, spec: {gatewayClassName: tailscale, listeners: [{name: http, protocol: " +
	"HTTP, port: 80}]}}"

func TestProgrammedNeedsAProxy(t *testing.T) {
	translation := load(t, plainGateway).translate()
	failure := &towlinev1.Problem{Message: "the cause"}
	waiting, notice := &towlinev1.Problem{Message: "the cause", Severity: towlinev1.Waiting},
		&towlinev1.Problem{Message: "the cause", Severity: towlinev1.Notice}
	for name, c := range map[string]struct {
		standing  gateway.Standing
		reason    string
		addresses int
	}{
		"new":        {gateway.Standing{}, "Pending", 0},
		"starting":   {gateway.Standing{Problem: waiting}, "Pending", 0},
		"no device":  {gateway.Standing{Problem: failure}, "AddressNotAssigned", 0},
		"name taken": {gateway.Standing{Blocked: failure, Problem: failure}, "AddressNotAssigned", 0},
		"rename refused": {gateway.Standing{Blocked: failure, Problem: failure, Confirmed: true, Identity: serving.Identity},
			"AddressNotAssigned", 2},
		"edit unconfirmed": {gateway.Standing{Identity: serving.Identity}, "Pending", 2},
		"proxy lost":       {gateway.Standing{Problem: failure, Identity: serving.Identity}, "NoResources", 2},
		"backend down":     {gateway.Standing{Problem: notice, Confirmed: true, Identity: serving.Identity}, "Programmed", 2},
	} {
		status := translation.Status(c.standing)
		programmed := meta.FindStatusCondition(status.Conditions, "Programmed")
		if programmed.Reason != c.reason || (programmed.Status == "True") != (c.reason == "Programmed") || len(status.Addresses) != c.addresses {
			t.Errorf("%s: got %+v with addresses %v", name, programmed, status.Addresses)
		}
		if c.standing.Problem != nil && !strings.Contains(programmed.Message, "the cause") {
			t.Errorf("%s: the message is %q", name, programmed.Message)
		}
		if listens := meta.IsStatusConditionTrue(status.Listeners[0].Conditions, "Programmed"); listens != c.standing.Confirmed {
			t.Errorf("%s: the listener's Programmed is %t", name, listens)
		}
	}
}

func TestAFullGatewayKeepsItsOlderRoutes(t *testing.T) {
	const routes = 4000
	documents := []string{plainGateway}
	for i := range routes {
		documents = append(documents, fmt.Sprintf("{kind: HTTPRoute, metadata: {name: route-%[1]d}, spec: {parentRefs: [{name: gw}], "+
			"hostnames: [app-%[1]d.example.com], rules: [{matches: [{path: {value: /api}}], backendRefs: [{name: web, port: 80}]}]}}", i))
	}
	translation := load(t, strings.Join(documents, "\n---\n")).translate()
	fit := slices.IndexFunc(translation.Routes, func(r gateway.RouteReport) bool { return r.Parents[0].Conditions[0].Reason == "GatewayFull" })
	t.Logf("%d routes fit", fit)
	if fit < 3500 {
		t.Fatalf("the first route that does not fit is number %d, and the docs promise 3,500", fit)
	}
	rules := translation.Spec.HTTP.Listeners()[0].Rules
	for i, rule := range rules {
		if served := len(rule.Targets) > 0; served != (i < fit) {
			t.Fatalf("rule %d is %+v", i, rule)
		}
	}
	if stored, err := json.Marshal(translation.Spec); err != nil || len(rules) != routes || len(stored) > 1100<<10 {
		t.Errorf("%d rules keep their places in %d bytes (%v)", len(rules), len(stored), err)
	}
}

func TestClassClaimsWhatIsInstalled(t *testing.T) {
	claims := func(status gatewayv1.GatewayClassStatus, name gatewayv1.FeatureName) bool {
		return slices.Contains(status.SupportedFeatures, gatewayv1.SupportedFeature{Name: name})
	}
	class, standard := &gatewayv1.GatewayClass{}, gateway.Release{Version: consts.BundleVersion}
	status := gateway.ClassStatus(class,
		map[gateway.Kind]gateway.Release{gateway.KindGateway: standard, gateway.KindHTTPRoute: standard})
	if !claims(status, "HTTPRoute") || claims(status, "TLSRoute") || !meta.IsStatusConditionTrue(status.Conditions, "SupportedVersion") {
		t.Errorf("the status is %+v", status)
	}
	experimental := gateway.ClassStatus(class, map[gateway.Kind]gateway.Release{gateway.KindHTTPRoute: {Experimental: true}})
	if claims(status, "HTTPRouteRetry") || !claims(experimental, "HTTPRouteRetry") {
		t.Errorf("the standard channel has %v, and the experimental %v", status.SupportedFeatures, experimental.SupportedFeatures)
	}
	status = gateway.ClassStatus(class, map[gateway.Kind]gateway.Release{gateway.KindTLSRoute: {Version: "v1.9.0"}})
	if !claims(status, "TLSRoute") || !meta.IsStatusConditionFalse(status.Conditions, "SupportedVersion") ||
		!meta.IsStatusConditionTrue(status.Conditions, "Accepted") {
		t.Errorf("with a later release the status is %+v", status)
	}
	class.Spec.ParametersRef = &gatewayv1.ParametersReference{}
	if status = gateway.ClassStatus(class, nil); meta.FindStatusCondition(status.Conditions, "Accepted").Reason != "InvalidParameters" {
		t.Errorf("with parameters the status is %+v", status)
	}
}

// An object of an older version is decoded into the type of v1, which would drop a further field unseen.
func TestOlderVersionsFitTheTypesOfV1(t *testing.T) {
	scheme := runtime.NewScheme()
	versions := runtime.NewSchemeBuilder(gatewayv1.Install, v1beta1.Install, v1alpha3.Install, v1alpha2.Install)
	must.Succeed(t, versions.AddToScheme(scheme))
	for kind, definition := range gateway.Definitions {
		known := jsonPaths(reflect.TypeOf(definition.Object), "")
		for _, version := range definition.Versions {
			groupVersion := schema.GroupVersion{Group: gatewayv1.GroupName, Version: version}
			older, err := scheme.New(groupVersion.WithKind(string(kind)))
			must.Succeed(t, err)
			for _, field := range jsonPaths(reflect.TypeOf(older), "") {
				if !slices.Contains(known, field) {
					t.Errorf("%s of %s has %s", kind, version, field)
				}
			}
		}
	}
}

// jsonPaths lists the fields of a type, each with the kind of its value.
func jsonPaths(t reflect.Type, prefix string) (paths []string) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		return jsonPaths(t.Elem(), prefix)
	case reflect.Struct:
		for field := range t.Fields() {
			if tag, ok := field.Tag.Lookup("json"); ok {
				name, _, _ := strings.Cut(tag, ",")
				paths = append(paths, jsonPaths(field.Type, path.Join(prefix, name))...)
			}
		}
		return paths
	}
	return []string{prefix + ": " + t.Kind().String()}
}

func TestSecretsAreParsed(t *testing.T) {
	chain, key, err := cert.GenerateSelfSignedCertKey("a.example.com", nil, nil)
	_, otherKey, otherErr := cert.GenerateSelfSignedCertKey("b.example.com", nil, nil)
	if err != nil || otherErr != nil {
		t.Fatal(err, otherErr)
	}
	if leaf, err := gateway.ParseCertificate(map[string][]byte{"tls.crt": chain, "tls.key": key}); err != nil ||
		leaf.DNSNames[0] != "a.example.com" {
		t.Errorf("a sound pair gives %v", err)
	}
	if _, err := gateway.ParseCertificate(map[string][]byte{"tls.crt": chain, "tls.key": otherKey}); err == nil {
		t.Error("another certificate's key is taken")
	}
	if bundle, err := gateway.ParseAuthorities(map[string][]byte{"ca.crt": slices.Concat(key, chain)}); err != nil ||
		!bytes.Equal([]byte(bundle), chain) {
		t.Errorf("a bundle with a key in it gives %q, %v", bundle, err)
	}
	if _, err := gateway.ParseAuthorities(map[string][]byte{"ca.crt": key}); err == nil {
		t.Error("a bundle without certificates is taken, and would mean the system's")
	}
}

func TestATCPRouteListsEndpointsOnlyWhereTheClusterIPWillNotDo(t *testing.T) {
	const (
		listener = "{kind: Gateway, metadata: {name: gw}, spec: {gatewayClassName: tailscale, listeners: [{name: db, protocol: TCP, port: 80}]}}"
		route    = "{kind: TCPRoute, metadata: {name: db}, spec: {parentRefs: [{name: gw}], rules: [{" + toWeb + "}]}}"
		service  = "{kind: Service, metadata: {name: web}, spec: {clusterIP: 10.96.0.1, ports: [{name: %q, port: 80}], %s}}"
	)
	for setting, endpoints := range map[string]int{"type: ClusterIP": 0, "internalTrafficPolicy: Local": 1, "sessionAffinity: ClientIP": 1} {
		got := listenersOf(t, listener, route, fmt.Sprintf(service, standardPorts[0].Name, setting))[0].Rules[0].Targets[0].Backend
		if !slices.Equal(got.Addresses, []string{"10.96.0.1:80"}) || len(got.Endpoints) != endpoints {
			t.Errorf("with %s, the backend is %+v", setting, got)
		}
	}
}
