package controllers_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/internal/stage"
	"github.com/towline-k8s/towline/test/must"
)

// forbid has an admission policy refuse the operator's writes of a resource for this scene, until the result is called.
func (s scene) forbid(resource string) (allow func()) {
	s.T.Helper()
	s.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [%[2]q]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [podtemplates]}
  matchConditions:
    - {name: operator, expression: 'request.userInfo.username == %[3]q || request.resource.resource == "podtemplates"'}
    - name: scene
      expression: >-
        request.namespace == %[1]q || request.name.contains(%[1]q) ||
        object != null && object.metadata.?labels[?%[4]q].orValue("") == %[1]q
  validations: [{expression: "false", message: not today}]
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s},
  spec: {policyName: %[1]s, validationActions: [Deny]}}`, s.Namespace, resource, operatorAccount, names.LabelParentNamespace))
	// The policy also covers PodTemplates, which show when it has come into force.
	s.Eventually(func(ctx context.Context) error {
		probe := &corev1.PodTemplate{}
		probe.Namespace, probe.Name = s.Namespace, "probe"
		probe.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: "app"}}
		if err := s.Client.Create(ctx, probe, client.DryRunAll); err == nil || !strings.Contains(err.Error(), "not today") {
			return errors.Join(errors.New("the policy is not in force"), err)
		}
		return nil
	})
	return func() { s.Remove(&admissionv1.ValidatingAdmissionPolicyBinding{}, s.Namespace) }
}

func (s scene) awaitRefusedWrite(obj client.Object, object, state string, texts ...string) {
	s.T.Helper()
	_, name, _ := strings.Cut(object, "/")
	s.AwaitEvent(obj, name, append(texts, "Warning ProvisioningFailed")...)
	s.awaitRow(object, state+" ProvisioningFailed", texts...)
}

const admissionFix = "change that admission rule"

// refusedWrites each have one kind of write refused, in a scene with the given name.
var refusedWrites = map[string]func(s scene, name string){
	"exposure": func(s scene, name string) {
		s.Apply(manifests.Group(name, "ingress", 1), readyEndpoint("web"), manifests.AppService("web", exposed, manifests.On(name)))
		s.awaitHealthy("Service/web")
		allow := s.forbid("exposures")
		s.SetAnnotation(&corev1.Service{}, "web", names.AnnotationAllow, "tag:prod")
		s.awaitRefusedWrite(&corev1.Service{}, "Service/web", "Degraded", "not today", admissionFix)
		s.AwaitCondition(&corev1.Service{}, "web", tsv1.ConditionIngressSvcConfigured, false, admissionFix)
		s.awaitMetrics("Service/web", "ready 1", "Failure ProvisioningFailed")
		allow()
		s.awaitHealthy("Service/web")
	},
	"exposure-status": func(s scene, name string) {
		s.Apply(readyEndpoint("web"), manifests.AppService("web"), manifests.Ingress(name, manifests.ToService("web")))
		s.awaitHealthy("Ingress/" + name)
		allow := s.forbid("exposures/status")
		s.SetAnnotation(&networkingv1.Ingress{}, name, names.AnnotationAllow, "tag:prod")
		s.awaitRefusedWrite(&networkingv1.Ingress{}, "Ingress/"+name, "Failing", "writing the status", admissionFix)
		allow()
		s.awaitHealthy("Ingress/" + name)
	},
	"statefulset": func(s scene, name string) {
		allow := s.forbid("statefulsets")
		s.Apply(readyEndpoint(name), manifests.AppService(name, exposed))
		s.awaitRefusedWrite(&corev1.Service{}, "Service/"+name, "Failing", "StatefulSet", admissionFix)
		allow()
		s.awaitHealthy("Service/" + name)
	},
	"service":       func(s scene, name string) { s.checkEgressRefused(name, "services") },
	"endpointslice": func(s scene, name string) { s.checkEgressRefused(name, "endpointslices") },
	"own-status": func(s scene, _ string) {
		allow := s.forbid("services/status")
		s.Apply(readyEndpoint("web"), manifests.AppService("web", exposed))
		s.AwaitEvent(&corev1.Service{}, "web", "Warning ProvisioningFailed", "writing the status", admissionFix)
		s.awaitMetrics("Service/web", "ready 1", "Failure ProvisioningFailed")
		allow()
		s.awaitHealthy("Service/web")
	},
	"too-large": (scene).checkTooLarge,
}

func TestNoRefusedWriteIsSilent(t *testing.T) {
	t.Parallel()
	for name, refuse := range refusedWrites {
		t.Run(name, func(t *testing.T) { refuse(newScene(t, name)) })
	}
}

func egressOn(group, fqdn string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: db, annotations: {tailscale.com/tailnet-fqdn: %s, %s}},
  spec: {type: ExternalName, externalName: placeholder, ports: [{name: sql, port: 5432}]}}`, fqdn, manifests.On(group))
}

func (s scene) checkEgressRefused(name, resource string) {
	s.Apply(manifests.Group(name, "egress", 1))
	s.AwaitCondition(&tsv1.ProxyGroup{}, name, tsv1.ConditionProxyGroupAvailable, true)
	allow := s.forbid(resource)
	s.Apply(egressOn(name, "db.example.ts.net"))
	s.awaitRefusedWrite(&corev1.Service{}, "Service/db", "Failing", admissionFix)
	allow()
	s.AwaitCondition(&corev1.Service{}, "db", tsv1.ConditionEgressSvcConfigured, true)
	s.Exposure(towlinev1.SourceService, "db", func(e *towlinev1.Exposure) bool { return e.Status.Problem == nil })
}

// checkTooLarge has many paths share one copy of 100 endpoints, and then an Exposure outgrow etcd after all.
func (s scene) checkTooLarge(name string) {
	site := func(paths int, stem string) string {
		list := make([]string, paths)
		for i := range list {
			list[i] = fmt.Sprintf("{path: /%s%d, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}", stem, i)
		}
		return manifests.Ingress(name, "rules: [{http: {paths: ["+strings.Join(list, ", ")+"]}}]", manifests.On(name),
			"tailscale.com/http-endpoint: enabled")
	}
	// Until the Service is there, each path has a warning. Those must not crowd out later events.
	s.Apply(manifests.Group(name, "ingress", 1), readyEndpoint("web"), site(30, "p"))
	s.AwaitEvent(&networkingv1.Ingress{}, name, "Warning NoValidBackends")
	s.Apply("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: None, " + manifests.ToApp("web") + "}}")
	slice := &discoveryv1.EndpointSlice{}
	s.Get(slice, "web")
	slice.Endpoints = nil
	for addr := netip.MustParseAddr("198.51.100.1"); len(slice.Endpoints) < 100; addr = addr.Next() {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{addr.String()}})
	}
	must.Succeed(s.T, s.Client.Update(s.T.Context(), slice))
	s.Exposure(towlinev1.SourceIngress, name, func(e *towlinev1.Exposure) bool {
		spec := stage.Describe(e.Spec)
		return e.Ready() && strings.Count(spec, "198.51.100.100:") == 1 && !strings.Contains(spec, "192.0.2.1:")
	})

	// The Ingress fits, but its Exposure has each path on two listeners.
	s.Apply(site(10, strings.Repeat("p", 85000)))
	s.awaitRefusedWrite(&networkingv1.Ingress{}, "Ingress/"+name, "Degraded", "too large to store, so split it")
	s.Apply(site(1, "p"))
	s.awaitHealthy("Ingress/" + name)
}
