package chart

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/install/settings"
	workloads "github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/lab/apiserver"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/upstream"
	"github.com/towline-k8s/towline/test/must"
)

// Helm 4 applies on the server, as Flux does, where a field that nobody owns outlasts a change of chart.
func TestHelmInstallsUpgradesAndChangesChartsBothWays(t *testing.T) {
	ours, theirs := copyChart(t), t.TempDir()
	must.Succeed(t, upstream.WriteChart(t.Context(), theirs))
	for program, operation := range map[*programs.Program]metav1.ManagedFieldsOperationType{
		&programs.Helm: metav1.ManagedFieldsOperationUpdate, &programs.Helm4: metav1.ManagedFieldsOperationApply,
	} {
		t.Run(program.Name, func(t *testing.T) {
			api := apiserver.New(t, apiserver.Options{})
			deploy := func(chart string, strategy appsv1.DeploymentStrategyType, args ...string) *appsv1.Deployment {
				t.Helper()
				args = append(args, "release", chart, "--namespace", namespace, "--set=oauth.clientId=id,oauth.clientSecret=secret")
				must.Succeed(t, api.Helm(t.Context(), *program, args...))
				operator := &appsv1.Deployment{}
				must.Succeed(t, api.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "operator"}, operator))
				if operator.Spec.Strategy.Type != strategy || operator.ManagedFields[0].Operation != operation {
					t.Fatalf("after %q the strategy is %v, written by %v", args, operator.Spec.Strategy, operator.ManagedFields[0].Operation)
				}
				return operator
			}
			const rolling, recreate = appsv1.RollingUpdateDeploymentStrategyType, appsv1.RecreateDeploymentStrategyType
			// The CRDs take most of the time. The lab installs them with Helm 3.
			const without = "--set=installCRDs=false"
			crds := fmt.Sprint("--set=installCRDs=", program == &programs.Helm4)
			deploy(ours, rolling, "install", "--create-namespace", without)
			if operator := deploy(ours, rolling, "upgrade", without, "--set=operatorConfig.replicas=2"); *operator.Spec.Replicas != 2 {
				t.Errorf("the upgrade left %d replicas", *operator.Spec.Replicas)
			}
			deploy(theirs, recreate, "upgrade", crds)
			deploy(ours, rolling, "upgrade", crds)
			deploy(theirs, recreate, "upgrade", crds)
		})
	}
}

func TestGitOpsToolsKeepWhatHelmKeeps(t *testing.T) {
	want := map[string][2]string{"": {}, "Keep": {"Delete=false"}, "keep": {"Prune=false,Delete=false", "disabled"}}
	for key, doc := range render(t, `apiServerProxyConfig: {mode: "true"}`) {
		var obj metav1.PartialObjectMetadata
		must.Succeed(t, yaml.Unmarshal([]byte(doc), &obj))
		got := [2]string{obj.Annotations["argocd.argoproj.io/sync-options"], obj.Annotations["kustomize.toolkit.fluxcd.io/prune"]}
		if policy := obj.Annotations["helm.sh/resource-policy"]; got != want[policy] {
			t.Errorf("%s has the policy %q, and for Argo CD and Flux %q", key, policy, got)
		}
	}
}

func TestCredentialsThatOnlyRootCouldReadAreOpened(t *testing.T) {
	const item = "items: [{key: id, path: client_id, mode: 256}]"
	const group = "operatorConfig: {podSecurityContext: {fsGroup: 7}}"
	for values, closed := range map[string]bool{
		"oauthSecretVolume: {secret: {secretName: mine, defaultMode: 256, " + item + "}}":                     false,
		"oauthSecretVolume: {projected: {defaultMode: 256, sources: [{secret: {name: mine, " + item + "}}]}}": false,
		"oauthSecretVolume: {secret: {secretName: mine, " + item + "}}\n" + group:                             true,
	} {
		volume := operatorPod(t, values).Volumes[0].String()
		if strings.Contains(volume, "256") != closed || !strings.Contains(volume, "client_id") {
			t.Errorf("%s gives %s", values, volume)
		}
	}
}

func TestUnsupportedKubernetesIsRefused(t *testing.T) {
	chart := copyChart(t)
	for version, supported := range map[string]bool{"1.29.9": false, "1.30.0-eks-036c24b": true} {
		if _, err := helm(t, "installCRDs: false", "template", chart, "--kube-version", version); (err == nil) != supported {
			t.Errorf("on %s: %v", version, err)
		}
	}
}

func TestTheNameserverGetsItsResources(t *testing.T) {
	pod := operatorPod(t, "nameserverConfig: {resources: {limits: {cpu: 0.5, memory: 64Mi}}}")
	read := must.Get(settings.Read(func(name string) string { return variable(pod, name) }))
	nameserver := workloads.Nameserver{Install: read.Fleets.Install, Config: &tsv1.DNSConfig{}}
	got := nameserver.Deployment().Spec.Template.Spec.Containers[0].Resources
	if got.Limits.Cpu().String() != "500m" || got.Limits.Memory().String() != "64Mi" || len(got.Requests) > 0 {
		t.Errorf("it has %+v", got)
	}
}
