package controllers_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/translate/gateway"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/internal/stage"
	"github.com/towline-k8s/towline/test/must"
)

// viewer has what the role view gives in the scene's namespace. Nothing aggregates that role here.
func (s scene) viewer() client.Client {
	s.T.Helper()
	s.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: view}, rules: [{verbs: [list],
  apiGroups: ["", networking.k8s.io, gateway.networking.k8s.io], resources: [services, events, ingresses, gateways, httproutes]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: view},
  roleRef: {kind: Role, name: view}, subjects: [{kind: User, name: viewer}]}`)
	config := rest.CopyConfig(theWorld.api.Config)
	config.Impersonate.UserName = "viewer"
	return must.Get(client.New(config, client.Options{Scheme: s.Client.Scheme(), Mapper: s.Client.RESTMapper()}))
}

// awaitRow waits until `towline status` shows an object, written Kind/name, to an administrator and to
// a viewer alike. row is its state and reason, or empty for no row. Its message must have each text.
func (s scene) awaitRow(object, row string, texts ...string) {
	s.T.Helper()
	for user, c := range map[string]client.Client{"an administrator": s.Client, "a viewer": s.viewer()} {
		s.Eventually(func(ctx context.Context) error {
			snapshot, err := status.Read(ctx, c, status.Scope{Namespace: s.Namespace, OperatorNamespace: lab.Namespace})
			if err != nil {
				return err
			}
			var got, message string
			for _, r := range snapshot.Rows() {
				if string(r.Kind)+"/"+r.Name != object {
					continue
				}
				if got = string(r.State); r.Problem != nil {
					got, message = got+" "+string(r.Problem.Reason), r.Problem.Message
				}
			}
			// A viewer cannot tell whether an earlier form serves.
			either := user == "a viewer" && strings.Replace(got, "Failing ProvisioningFailed", "Degraded ProvisioningFailed", 1) == row
			if got != row && !either || !stage.ContainsAll(message, texts) {
				return fmt.Errorf("%s sees %s as %q: %s; want %q with %q", user, object, got, message, row, texts)
			}
			return nil
		})
	}
}

// awaitMetrics waits until the series for the readiness and the problems of an object are exactly these.
func (s scene) awaitMetrics(object string, want ...string) {
	s.T.Helper()
	slices.Sort(want)
	s.Eventually(func(context.Context) error {
		families, err := metrics.Registry.Gather()
		var got []string
		for _, family := range families {
			for _, series := range family.GetMetric() {
				labels := map[string]string{}
				for _, label := range series.GetLabel() {
					labels[label.GetName()] = label.GetValue()
				}
				switch {
				case labels["source_namespace"] != s.Namespace || labels["source_kind"]+"/"+labels["source_name"] != object:
				case family.GetName() == "towline_operator_exposure_ready":
					got = append(got, fmt.Sprint("ready ", series.GetGauge().GetValue()))
				case family.GetName() == "towline_operator_exposure_problem":
					got = append(got, labels["severity"]+" "+labels["reason"])
				}
			}
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("%s has the series %q, want %q", object, got, want)
		}
		return err
	})
}

func (s scene) awaitHealthy(object string) {
	s.T.Helper()
	s.awaitRow(object, "Serving")
	s.awaitMetrics(object, "ready 1")
}

// gatewayOn is a Gateway on a group, both with one name, with HTTP on port 80 and TCP on 7.
func gatewayOn(name string) string {
	return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: %s, annotations: {%s}},
  spec: {gatewayClassName: tailscale, listeners: [{name: http, protocol: HTTP, port: 80}, {name: tcp, protocol: TCP, port: 7}]}}`,
		name, manifests.On(name))
}

// httpRoute sends the path of its own name to port 80 of a Service. Each of more is a further field of its rule.
func httpRoute(name, parent, backend string, more ...string) string {
	return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: %[1]s}, spec: {parentRefs: [{name: %s}],
  rules: [{matches: [{path: {value: /%[1]s}}], backendRefs: [{name: %[3]s, port: 80}], %s}]}}`, name, parent, backend, strings.Join(more, ", "))
}

const unknownFilter = "filters: [{type: ExtensionRef, extensionRef: {group: example.com, kind: Login, name: sso}}]"

func TestAGatewaySaysThatItRefusesRoutes(t *testing.T) {
	s, name := newScene(t, "routes")
	object, gw := "Gateway/"+name, &gatewayv1.Gateway{}
	s.Apply(manifests.Group(name, "ingress", 1), manifests.AppService("web"), readyEndpoint("web"), gatewayOn(name),
		httpRoute("sound", name, "web"), httpRoute("typo", name, "wbe"), httpRoute("login", name, "web", unknownFilter),
		httpRoute("lost", name+"x", "web"))
	s.awaitRow(object, "Degraded RoutesRefused", "2 of 3", "no Service "+name+"/wbe", "HTTPRoute "+name+"/login")
	s.awaitMetrics(object, "ready 1", "Notice RoutesRefused")
	s.AwaitEvent(gw, name, "Warning RoutesRefused", "2 of 3")
	s.awaitRow("HTTPRoute/typo", "Failing BackendNotFound", "correct the name")
	s.awaitRow("HTTPRoute/lost", "Ignored NoMatchingParent", name+"x", "spec.parentRefs")
	s.awaitRow("HTTPRoute/sound", "")

	s.Remove(&gatewayv1.HTTPRoute{}, "sound")
	s.awaitRow(object, "Failing NoValidRoutes")
	s.awaitMetrics(object, "ready 0", "Failure NoValidRoutes")
	s.AwaitObject(gw, name, func() bool {
		return meta.IsStatusConditionFalse(gw.Status.Conditions, gateway.ConditionRoutesServed) &&
			meta.IsStatusConditionTrue(gw.Status.Conditions, string(gatewayv1.GatewayConditionProgrammed))
	})

	s.Apply(httpRoute("typo", name, "web"), httpRoute("login", name, "web"), httpRoute("lost", name, "web"))
	s.awaitHealthy(object)
	s.awaitRow("HTTPRoute/typo", "")
	s.awaitRow("HTTPRoute/lost", "")
}

func TestAnObjectThatAdmitsNobodyIsNotReadyAndKeepsItsAddress(t *testing.T) {
	s, name := newScene(t, "nobody")
	s.Apply(manifests.Group(name, "ingress", 1), gatewayOn(name), manifests.Ingress(name, manifests.ToService("alone")),
		manifests.AppService("alone", exposed), manifests.AppService("shared", exposed, manifests.On(name)),
		readyEndpoint("alone"), readyEndpoint("shared"))
	objects := map[string]client.Object{
		"Ingress/" + name: &networkingv1.Ingress{}, "Gateway/" + name: &gatewayv1.Gateway{},
		"Service/alone": &corev1.Service{}, "Service/shared": &corev1.Service{},
	}
	for object, obj := range objects {
		kind, name, _ := strings.Cut(object, "/")
		s.awaitHealthy(object)
		before := s.Exposure(towlinev1.SourceKind(kind), name, (*towlinev1.Exposure).Ready)
		s.SetAnnotation(obj, name, names.AnnotationAllow, "example.com")
		s.AwaitEvent(obj, name, "Warning InvalidAccessRule")
		s.awaitRow(object, "Failing InvalidAccessRule", "every caller is refused", "*@example.com")
		s.awaitMetrics(object, "ready 0", "Failure InvalidAccessRule")
		s.Exposure(towlinev1.SourceKind(kind), name, func(e *towlinev1.Exposure) bool {
			return strings.Contains(stage.Describe(e.Spec), `"access":{}`) && e.Ready() && slices.Equal(e.Status.Addresses, before.Status.Addresses)
		})
	}
	s.AwaitCondition(&corev1.Service{}, "alone", tsv1.ConditionProxyReady, false, tsv1.ReasonProxyInvalid, "every caller is refused")
	s.AwaitCondition(&corev1.Service{}, "shared", tsv1.ConditionIngressSvcConfigured, false, "every caller is refused")
	site := &networkingv1.Ingress{}
	s.AwaitObject(site, name, func() bool { return len(site.Status.LoadBalancer.Ingress) == 1 })

	for object, obj := range objects {
		s.SetAnnotation(obj, obj.GetName(), names.AnnotationAllow, "*@example.com")
		s.awaitHealthy(object)
	}
}

func TestAnEndedProblemIsNotShownWhileAWarningHolds(t *testing.T) {
	s, name := newScene(t, "ended")
	object := "Ingress/" + name
	s.Apply(manifests.AppService("web"), manifests.Ingress(name, manifests.ToService("web"), "tailscale.com/nonsense: x"))
	s.awaitRow(object, "Failing NoReadyBackend")
	s.Apply(readyEndpoint("web"))
	s.awaitRow(object, "Degraded UnknownAnnotation", "nonsense")
	s.SetAnnotation(&networkingv1.Ingress{}, name, "tailscale.com/nonsense", "")
	s.awaitHealthy(object)
}

func TestEveryRefusedObjectHasAMetricAndARow(t *testing.T) {
	s, name := newScene(t, "refused")
	hostname := "tailscale.com/hostname: " + name
	s.Apply(manifests.Group(name, "ingress", 1), readyEndpoint("first"), manifests.AppService("first", exposed, manifests.On(name), hostname))
	s.awaitHealthy("Service/first")
	s.Apply(manifests.AppService("second", exposed, manifests.On(name), hostname),
		manifests.Ingress("no-group", manifests.ToService("first"), manifests.On(name+"x")),
		manifests.Ingress("no-port", strings.Replace(manifests.ToService("first"), "80", "81", 1)),
		strings.Replace(manifests.Ingress("typo", manifests.ToService("first")), "Name: tailscale", "Name: tailscal", 1),
		strings.NewReplacer("Name: tailscale", "Name: tailsacle", "name: "+name, "name: typo").Replace(gatewayOn(name)),
		"{apiVersion: v1, kind: Service, metadata: {name: typo}, spec: {type: LoadBalancer, loadBalancerClass: talescale, "+
			manifests.ToApp("web")+"}}")
	for object, reason := range map[string]string{
		"Service/second": tsv1.ReasonIngressSvcInvalid, "Ingress/no-group": "ProxyGroupNotFound", "Ingress/no-port": "NoValidBackends",
	} {
		s.awaitRow(object, "Failing "+reason)
		s.awaitMetrics(object, "ready 0", "Failure "+reason)
	}
	for _, object := range []string{"Ingress/typo", "Gateway/typo", "Service/typo"} {
		s.awaitRow(object, "Ignored OtherClass", `write exactly "tailscale"`)
		s.awaitMetrics(object, "Notice OtherClass")
	}

	t.Log("the series and the annotation go with the object's wish to be served")
	s.Remove(&corev1.Service{}, "second")
	s.awaitMetrics("Service/second")
	s.Patch(&networkingv1.Ingress{}, "no-port", `{"spec": {"ingressClassName": "nginx"}}`)
	s.awaitMetrics("Ingress/no-port")
	s.awaitRow("Ingress/no-port", "")
	s.Eventually(func(ctx context.Context) error {
		site := &networkingv1.Ingress{}
		err := s.Client.Get(ctx, s.Key(site, "no-port"), site)
		if len(site.Annotations) > 0 {
			return fmt.Errorf("it still has %v", site.Annotations)
		}
		return err
	})
}
