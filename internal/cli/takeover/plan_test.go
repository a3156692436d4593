package takeover

import (
	"errors"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	release "helm.sh/helm/v4/pkg/release/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/upstream"
	"github.com/towline-k8s/towline/test/must"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func testScheme(t *testing.T) *runtime.Scheme {
	scheme := runtime.NewScheme()
	must.Succeed(t, errors.Join(clientgoscheme.AddToScheme(scheme), tsv1.AddToScheme(scheme)))
	return scheme
}

// load reads objects, whose stringData and data stand for bytes.
func load(t *testing.T, file string) (objects []metav1.Object) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + file)
	must.Succeed(t, err)
	documents, err := parseManifest(string(text))
	must.Succeed(t, err)
	asBytes := func(texts map[string]string) map[string][]byte {
		data := map[string][]byte{}
		for key, value := range texts {
			data[key] = []byte(value)
		}
		return data
	}
	scheme := testScheme(t)
	for _, document := range documents {
		obj, err := scheme.New(document.GroupVersionKind())
		must.Succeed(t, errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(document.Object, obj)))
		switch obj := obj.(type) {
		case *corev1.Secret:
			obj.Data = asBytes(obj.StringData)
		case *corev1.ConfigMap:
			obj.BinaryData = asBytes(obj.Data)
		}
		objects = append(objects, obj.(metav1.Object))
	}
	return objects
}

func oldRelease(chartName string, values Values) *release.Release {
	return &release.Release{Name: "ts", Version: 3, Chart: &chart.Chart{Metadata: &chart.Metadata{Name: chartName}}, Config: values}
}

func sampleOperator(t *testing.T) running {
	return running{deployment: load(t, "operator.yaml")[0].(*appsv1.Deployment), release: oldRelease(upstreamChart, nil), hasClass: true}
}

func sampleSituation(t *testing.T, values Values, edits ...func(metav1.Object)) situation {
	t.Helper()
	s := situation{
		namespace: "tailscale", apiServer: "https://192.0.2.1:6443", running: sampleOperator(t),
		release: DefaultRelease, operatorID: "n-operator",
		deviceTags: map[string][]string{"n-shop-web": {"tag:k8s"}, "n-shop-cache": {"tag:k8s"}},
	}
	s.operators = []appsv1.Deployment{*s.running.deployment}
	var err error
	s.rendered, err = renderWith(t, Merge(s.running.values(), Merge(ImageValues("example.com/towline:v1"), values)))
	must.Succeed(t, err)
	var users []metav1.Object
	for _, obj := range load(t, "cluster.yaml") {
		for _, edit := range edits {
			edit(obj)
		}
		switch obj.(type) {
		case *tsv1.ProxyClass, *tsv1.DNSConfig:
			s.settings = append(s.settings, obj)
		default:
			if obj.GetNamespace() == s.namespace {
				s.children = append(s.children, obj)
			} else {
				users = append(users, obj)
			}
		}
	}
	s.install = upstream.Survey(s.children, users)
	s.report, err = findings(testScheme(t), s.rendered.settings, slices.Concat(s.settings, users))
	must.Succeed(t, err)
	return s
}

func TestPlanGolden(t *testing.T) {
	plan, left := sampleSituation(t, nil).plan()
	const file = "testdata/plan.golden.txt"
	if *update {
		must.Succeed(t, os.WriteFile(file, []byte(plan.String()), 0o644))
	}
	want, err := os.ReadFile(file)
	must.Succeed(t, err)
	if diff := cmp.Diff(string(want), plan.String()); diff != "" {
		t.Errorf("(-want +got), or run with -update:\n%s", diff)
	}
	if want := []string{"ts-moved-r5t6w", "ts-orphan-z9z9z", "ts-typo-m2c8d"}; !slices.Equal(left, want) {
		t.Errorf("the fleets that may stay are %v, want %v", left, want)
	}
}

func TestPlanNamesEachObstacle(t *testing.T) {
	for want, c := range map[string]struct {
		values Values
		edit   func(*situation)
	}{
		"also runs in namespace other": {edit: func(s *situation) {
			s.operators = append(s.operators, s.operators[0])
			s.operators[1].Namespace = "other"
		}},
		"Towline is installed in namespace other": {edit: func(s *situation) {
			s.operators = append(s.operators, s.rendered.deployment)
			s.operators[1].Namespace = "other"
		}},
		"through the operator's own API server proxy":  {edit: func(s *situation) { s.apiServer = "https://tailscale-operator.example.ts.net" }},
		"the operator's ID is unknown":                 {edit: func(s *situation) { s.operatorID = "" }},
		"Ingress shop/site does not ask to be exposed": {edit: func(*situation) {}, values: at("ingressClass.name", "other")},
		"stored in Secret flux/ts":                     {edit: func(s *situation) { s.running.elsewhere = "Secret flux/ts" }},
		"from envFrom": {edit: func(s *situation) {
			s.running.deployment.Spec.Template.Spec.Containers[0].EnvFrom = make([]corev1.EnvFromSource, 1)
		}},
		"Towline is installed in namespace tailscale": {edit: func(s *situation) {
			s.operators = append(s.operators, s.rendered.deployment)
			s.operators[1].Name = "other"
		}},
		"choose another name with --release":       {edit: func(s *situation) { s.releaseInUse = true }},
		"Ingress shop/site is in a namespace that": {edit: func(*situation) {}, values: Values{"watchNamespaces": []any{"blog"}}},
	} {
		s := sampleSituation(t, c.values)
		c.edit(&s)
		if plan, _ := s.plan(); !strings.Contains(strings.Join(plan.Obstacles, "\n"), want) {
			t.Errorf("no obstacle says %q: %q", want, plan.Obstacles)
		}
	}
}

func TestPlanNamesWhatAGuardWouldClose(t *testing.T) {
	plan, _ := sampleSituation(t, nil, func(obj metav1.Object) {
		switch obj := obj.(type) {
		case *networkingv1.Ingress:
			metav1.SetMetaDataAnnotation(&obj.ObjectMeta, "nginx.ingress.kubernetes.io/auth-type", "basic")
		case *corev1.Service:
			switch obj.Name {
			case "web":
				obj.Spec.LoadBalancerSourceRanges = []string{"100.64.8.0/24"}
			case "cache":
				obj.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "db.billing.svc"}
			}
		}
	}).plan()
	differences, obstacles, _ := strings.Cut(plan.String(), "Obstacles:")
	if !strings.Contains(differences, "Service shop/web: spec.loadBalancerSourceRanges is enforced") ||
		!strings.Contains(obstacles, "Ingress shop/site would close") || !strings.Contains(obstacles, "leads into namespace billing") {
		t.Errorf("the plan is:\n%s", plan)
	}
}

func TestPlanKeepsTextFromTheTerminal(t *testing.T) {
	if text := (&Plan{Title: "t", Obstacles: []string{"a\x1b[2J\nb"}}).String(); strings.Contains(text, "\x1b") ||
		strings.Contains(text, "\nb") {
		t.Errorf("the plan is %q", text)
	}
}

func TestRollbackRefusesWhatUpstreamCannotServe(t *testing.T) {
	for want, spec := range map[string]towlinev1.ExposureSpec{
		"cannot serve Gateway": {Source: towlinev1.Source{Kind: towlinev1.SourceGateway}},
		"runs in the pool":     {Device: &towlinev1.Device{Pool: true}},
		"has access rules": {HTTP: &towlinev1.HTTP{Site: towlinev1.NewSite(
			towlinev1.Listener{Guard: towlinev1.Guard{Access: &towlinev1.Access{}}})}},
		"API server proxy": {Source: towlinev1.Source{Kind: towlinev1.SourceOperator},
			Device: &towlinev1.Device{Hostnames: []string{"kube"}}},
	} {
		b := &backward{Cluster: &Cluster{host: "https://kube.example.ts.net"}}
		plan := b.plan(workloads{exposures: []*towlinev1.Exposure{{Spec: spec}, {}}}, "id", "id")
		if len(plan.Obstacles) != 1 || !strings.Contains(plan.Obstacles[0], want) {
			t.Errorf("the obstacles are %q, want one with %q", plan.Obstacles, want)
		}
	}
}

func TestOldReleaseKeepsWhatIsNotTaken(t *testing.T) {
	old := release.Release{Manifest: "---\n# Source: a\n---\n{apiVersion: v1, kind: Secret, metadata: {name: taken}}\n---\n{apiVersion: " +
		"v1, kind: Secret, metadata: {name: other}}\n"}
	rest, err := without(old, func(obj *unstructured.Unstructured) bool { return obj.GetName() == "taken" })
	if want := "---\n{apiVersion: v1, kind: Secret, metadata: {name: other}}\n"; err != nil || rest.Manifest != want {
		t.Errorf("the manifest is %q (%v), want %q", rest.Manifest, err, want)
	}
}

func TestPlanNamesUsersBudgetsAndClosedCredentials(t *testing.T) {
	s := sampleSituation(t, nil)
	s.budgets.Items = []policyv1.PodDisruptionBudget{{ObjectMeta: metav1.ObjectMeta{Name: "mine"}}}
	s.running.deployment.Spec.Template.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: "vault"}}
	plan, _ := s.plan()
	for _, want := range []string{"PodDisruptionBudget mine stays", "files of oauthSecretVolume"} {
		if !strings.Contains(plan.String(), want) {
			t.Errorf("the plan lacks %q:\n%s", want, plan)
		}
	}
}

func TestPlanWarnsWhenLogsStop(t *testing.T) {
	for values, want := range map[string]bool{
		`{}`: false, `logUpload: true`: false, `logUpload: false`: true,
		`operatorConfig: {extraEnv: [{name: TS_NO_LOGS_NO_SUPPORT, value: "true"}]}`: true,
	} {
		if plan, _ := sampleSituation(t, parse(t, values)).plan(); strings.Contains(plan.String(), "stop sending their logs") != want {
			t.Errorf("with %s the plan is:\n%s", values, plan)
		}
	}
}

func TestPlanNamesAnOverrideThatWasIgnored(t *testing.T) {
	for name, want := range map[string]bool{"operator": true, "mesh": false} {
		s := sampleSituation(t, nil)
		s.running.release.Config, s.running.deployment.Name = parse(t, `{fullnameOverride: mesh, nameOverride: ""}`), name
		plan, _ := s.plan()
		if text := plan.String(); strings.Contains(text, "value fullnameOverride") != want || strings.Contains(text, "value nameOverride") {
			t.Errorf("for Deployment %s the plan is:\n%s", name, plan)
		}
	}
}

func TestPlanMindsTheIDOfAnEarlierInstall(t *testing.T) {
	s := sampleSituation(t, nil)
	s.storedID.Data = map[string][]byte{"id": []byte("towline-trial")}
	plan, _ := s.plan()
	for _, want := range []string{"id    towline-trial", "delete Secret towline-id", "go on sending their logs"} {
		if !strings.Contains(plan.String(), want) {
			t.Errorf("the plan lacks %q:\n%s", want, plan)
		}
	}
}

func TestALongPlanIsGivenInCounts(t *testing.T) {
	var adopted, differences []string
	for i := range 40 {
		addf(&adopted, "Service shop/s%d: device", i)
		addf(&differences, "Service shop/s%d: only some ports", i)
	}
	plan := &Plan{Title: "Plan", Obstacles: []string{"one"}}
	plan.add(section{"Adopted", terminal.OK, append(adopted, "  Ingress shop/web"), countKinds},
		section{"Differs", terminal.Warning, append(differences, "Ingress shop/web: a path", "no object"), foldAlike})
	var text strings.Builder
	plan.Print(&terminal.Printer{Out: &text}, false)
	const want = `Plan

Adopted:
  1 Ingress, 40 Services

Differs:
  Service shop/s0 and 39 more: only some ports
  Ingress shop/web: a path
  no object

Obstacles:
  one

--details names each of these.
`
	if text.String() != want || strings.Count(plan.String(), "shop/s39") != 2 {
		t.Errorf("got:\n%s\nand with details:\n%s", &text, plan)
	}
}
