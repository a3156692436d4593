package controllers_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/doctor"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/must"
)

// checkAdmitted tries a workload's Pod in the operator's namespace, which refuses what OpenShift's restricted-v2 does.
func (s scene) checkAdmitted(workload metav1.Object, template *corev1.PodTemplateSpec) {
	s.T.Helper()
	must.Succeed(s.T, s.Client.Create(s.T.Context(), kube.TrialPod("ReplicaSet", workload, template), client.DryRunAll))
}

func TestInstallUnderOpenShiftsRules(t *testing.T) {
	s, name := newScene(t, "openshift")
	s.Apply(manifests.Group(name, "egress", 1), manifests.AppService("web", exposed), readyEndpoint("web"),
		custom("Recorder", name+"-tapes", "{enableUI: true}"))

	operator := &appsv1.Deployment{}
	s.Get(operator, ours("operator"))
	s.checkAdmitted(operator, &operator.Spec.Template)
	s.Exposure(towlinev1.SourceService, "web", (*towlinev1.Exposure).Ready)
	s.Get(&corev1.Pod{}, ours(name+"-0"))
	s.Get(&corev1.Pod{}, ours(name+"-tapes-0"))
	s.Remove(&tsv1.Recorder{}, name+"-tapes")
	job := s.smokeJob()
	s.checkAdmitted(job, &job.Spec.Template)

	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: operatorAccount,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: lab.Namespace,
			Verb: "create", Group: "discovery.k8s.io", Resource: "endpointslices", Subresource: "restricted"}}}
	if must.Succeed(t, s.Client.Create(t.Context(), review)); !review.Status.Allowed {
		t.Error("the operator may not write Pods' addresses into an EndpointSlice")
	}
}

func custom(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: tailscale.com/v1alpha1, kind: %s, metadata: {name: %s}, spec: %s}", kind, name, spec)
}

// smokeJob gives the Job that `towline doctor --smoke` asks for.
func (s scene) smokeJob() (job *batchv1.Job) {
	s.T.Helper()
	c := interceptor.NewClient(theWorld.api.Client, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			if asked, ok := obj.(*batchv1.Job); ok {
				job = asked
				return apierrors.NewBadRequest("nothing runs Jobs here")
			}
			return c.Create(ctx, obj, opts...)
		},
	})
	d, err := doctor.New(s.T.Context(), doctor.Cluster{Client: c}, status.Scope{Namespace: s.Namespace, OperatorNamespace: lab.Namespace})
	must.Succeed(s.T, err)
	d.Smoke(s.T.Context(), doctor.SmokeOptions{Namespace: lab.Namespace}, &doctor.Report{})
	if job == nil {
		s.T.Fatal("the smoke test made no Job")
	}
	return job
}

// A cluster has one nameserver, so no other parallel test may make a DNSConfig.
func TestNameserverIsReadyOnlyWithAPod(t *testing.T) {
	s, _ := newScene(t, "nameserver")
	config, deployment, manifest := &tsv1.DNSConfig{}, &appsv1.Deployment{}, custom("DNSConfig", "dns", "{nameserver: {}}")
	report := func(status string) { s.reportStatus(deployment, status) }
	s.Apply(manifest)
	s.Get(deployment, ours("nameserver"))
	s.checkAdmitted(deployment, &deployment.Spec.Template)

	report(`{"availableReplicas": 0, "conditions": [{"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: pods"}]}`)
	s.AwaitCondition(config, "dns", tsv1.ConditionNameserverReady, false, tsv1.ReasonNameserverUnavailable, "exceeded quota: pods")
	if config.Status.Nameserver == nil {
		t.Error("the address is not shown")
	}
	s.Get(&corev1.ConfigMap{}, ours("dnsrecords"))
	s.Get(&policyv1.PodDisruptionBudget{}, ours("nameserver"))
	report(`{"replicas": 1, "readyReplicas": 1, "availableReplicas": 1, "conditions": null}`)
	s.AwaitCondition(config, "dns", tsv1.ConditionNameserverReady, true, tsv1.ReasonNameserverCreated)

	t.Log("a new DNSConfig of that name inherits the nameserver")
	s.Remove(config, "dns")
	s.Apply(manifest)
	s.AwaitCondition(config, "dns", tsv1.ConditionNameserverReady, true)
	s.AwaitObject(deployment, ours("nameserver"), func() bool { return metav1.IsControlledBy(deployment, config) })
	s.Remove(config, "dns")
}

// The API server evicts no Pod that two budgets select.
func TestOurBudgetGivesWayToAUsers(t *testing.T) {
	s, name := newScene(t, "budget")
	budget := func(budget, parent string) string {
		return fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s, namespace: %s},
			spec: {minAvailable: 1, selector: {matchLabels: {%s: %s}}}}`, budget, lab.Namespace, names.LabelParent, parent)
	}
	awaitBudgets := func(want ...string) {
		t.Helper()
		s.Eventually(func(ctx context.Context) error {
			var all policyv1.PodDisruptionBudgetList
			err := s.Client.List(ctx, &all, client.InNamespace(lab.Namespace))
			var parents []string
			for _, b := range all.Items {
				if parent := b.Labels[names.LabelParent]; strings.HasPrefix(parent, name) {
					parents = append(parents, parent)
				}
			}
			if slices.Sort(parents); !slices.Equal(parents, want) {
				return fmt.Errorf("the operator has budgets for %q, want %q", parents, want)
			}
			return err
		})
	}
	router := name + "-router"
	t.Log("a budget with the group's name keeps neither the group nor its budget from being made")
	s.Apply(budget(name, "other-pods"), manifests.Group(name, "ingress", 2), custom("Connector", router, "{exitNode: true}"))
	s.AwaitCondition(&tsv1.ProxyGroup{}, name, tsv1.ConditionProxyGroupReady, true)
	awaitBudgets(name, router)

	s.Apply(budget(name, name), budget(router, router))
	awaitBudgets()
	s.Remove(&policyv1.PodDisruptionBudget{}, ours(name))
	s.Remove(&policyv1.PodDisruptionBudget{}, ours(router))
	awaitBudgets(name, router)
}

func TestHelmUpgradesAReleaseWithAnEgressService(t *testing.T) {
	s, name := newScene(t, "release")
	s.Apply(manifests.Group(name, "egress", 1))
	chart := t.TempDir()
	must.Succeed(t, os.Mkdir(filepath.Join(chart, "templates"), 0o700))
	for file, content := range map[string]string{
		"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
		"templates/db.yaml": `apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  annotations: {tailscale.com/proxy-group: ` + name + `, tailscale.com/tailnet-ip: 100.64.0.9}
spec: {type: ExternalName, externalName: {{ .Values.name }}, ports: [{port: 5432}]}`,
	} {
		must.Succeed(t, os.WriteFile(filepath.Join(chart, file), []byte(content), 0o600))
	}
	for _, helm := range []programs.Program{programs.Helm, programs.Helm4} {
		svc, alias := &corev1.Service{}, "egress-"+name+"--"+helm.Name+"."+lab.Namespace+".svc."
		deploy := func(command, externalName string) {
			t.Helper()
			must.Succeed(t, theWorld.api.Helm(t.Context(), helm, command, helm.Name, chart, "--namespace", name, "--set=name="+externalName))
		}
		// The operator gives up the field in a write of its own.
		pointed := func() bool {
			return strings.HasPrefix(svc.Spec.ExternalName, "ts-") && (kube.Applier(svc) == "" ||
				!slices.ContainsFunc(svc.ManagedFields, func(write metav1.ManagedFieldsEntry) bool {
					return strings.Contains(write.FieldsV1.String(), "f:externalName")
				}))
		}
		for _, command := range []string{"install", "upgrade"} {
			deploy(command, "placeholder")
			s.AwaitObject(svc, helm.Name, pointed)
		}
		_, domain, _ := strings.Cut(svc.Spec.ExternalName, ".svc.")
		if kube.Applier(svc) != "" {
			s.AwaitEvent(svc, helm.Name, "ExternalNameOverwritten", alias+domain)
		}
		deploy("upgrade", alias+domain)
		s.Get(&corev1.Service{}, ours(names.EgressAlias(name, helm.Name)))
	}
}
