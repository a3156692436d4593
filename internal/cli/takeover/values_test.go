package takeover

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/chart/common"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/test/must"
)

func parse(t *testing.T, text string) Values {
	t.Helper()
	values, err := common.ReadValues([]byte(text))
	must.Succeed(t, err)
	return values
}

// renderWith renders the chart for a cluster that holds some objects.
func renderWith(t *testing.T, values Values, objects ...client.Object) (*rendering, error) {
	c := &Cluster{Client: fake.NewClientBuilder().WithObjects(objects...).Build(), Namespace: "tailscale"}
	return c.renderChart(t.Context(), DefaultRelease, values, common.DefaultCapabilities)
}

func TestValuesFollowWhatRuns(t *testing.T) {
	fromDeployment := parse(t, `
apiServerProxyConfig: {mode: "true"}
proxyConfig: {defaultTags: "tag:a,tag:b"}
operatorConfig:
  podLabels: {team: network}
  tolerations: [{key: edge, operator: Exists}]
  extraEnv: [{name: OPERATOR_DEFAULT_LOAD_BALANCER, value: "true"}]`)
	mount := func(r *running, volume corev1.Volume) { r.deployment.Spec.Template.Spec.Volumes[0] = volume }

	for name, c := range map[string]struct {
		edit func(*running)
		more string
	}{
		"no release": {func(r *running) { r.release = nil }, ""},
		"images are dropped, and the rest is kept": {func(r *running) {
			r.release.Config = parse(t,
				`{installCRDs: false, operatorConfig: {image: {repo: mirror/op, tag: v1, pullPolicy: Never}}, proxyConfig: {image: {digest: d}}}`)
		}, `{installCRDs: false, operatorConfig: {image: {pullPolicy: Never}}}`},
		"a variable that was put back to its default": {func(r *running) { r.release.Config = parse(t, `operatorConfig: {hostname: old}`) }, ""},
		"Pod settings that were removed by hand": {func(r *running) {
			r.release.Config = parse(t, `{imagePullSecrets: [{name: old}], oauthSecretVolume: {csi: {driver: old}},
  operatorConfig: {podLabels: {old: x}, nodeSelector: {pool: old}, serviceAccountAnnotations: {role: old}}}`)
		}, ""},
		"a rotated credential wins": {func(r *running) {
			r.release.Config = parse(t, `oauth: {clientId: old, clientSecret: old}`)
			r.oauth.Data = map[string][]byte{"client_id": []byte("id"), "client_secret": []byte("new")}
		}, `oauth: {clientId: id, clientSecret: new}`},
		"a Secret of the user's stays out of the release": {func(r *running) {
			r.oauth.Data = map[string][]byte{"client_secret": []byte("theirs")}
		}, ""},
		"an umbrella chart": {func(r *running) {
			r.release = oldRelease("platform", parse(t, `{other: 1, tailscale-operator: {annotations: {a: b}}}`))
		}, `annotations: {a: b}`},
		"a volume of the user's": {func(r *running) {
			mount(r, corev1.Volume{Name: "oauth", VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: "vault"}}})
		}, `oauthSecretVolume: {csi: {driver: vault}}`},
		"workload identity": {func(r *running) {
			token := corev1.VolumeProjection{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Audience: "aud"}}
			mount(r, corev1.Volume{Name: "oidc-jwt",
				VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{token}}}})
			container := &r.deployment.Spec.Template.Spec.Containers[0]
			container.Env = append(container.Env, corev1.EnvVar{Name: "CLIENT_ID", Value: "id"})
		}, `oauth: {clientId: id, audience: aud}`},
		"a pull Secret on the account": {func(r *running) { r.account.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "pull"}} },
			`imagePullSecrets: [{name: pull}]`},
		"a sidecar before the operator": {func(r *running) {
			pod := &r.deployment.Spec.Template.Spec
			pod.Containers = slices.Insert(pod.Containers, 0, corev1.Container{Name: "mesh", Env: []corev1.EnvVar{{Name: "MESH", Value: "on"}}})
		}, ""},
		"names that an older chart ignored": {func(r *running) { r.release.Config = parse(t, `{nameOverride: a, fullnameOverride: b}`) }, ""},
		"a renamed operator": {func(r *running) {
			r.release.Config, r.deployment.Name = parse(t, `nameOverride: mesh`), "ts-mesh"
			r.deployment.Spec.Template.Spec.Volumes[0].Secret.SecretName = "ts-mesh-oauth"
			r.container().Env[1].Value = "ts-mesh"
		}, `fullnameOverride: ts-mesh`},
		"renamed to the usual name": {func(r *running) {
			r.release.Manifest = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: operator}}"
		}, `fullnameOverride: operator`},
		"shared ACME accounts": {func(r *running) {
			container := &r.deployment.Spec.Template.Spec.Containers[0]
			container.Env = append(container.Env, corev1.EnvVar{Name: "OPERATOR_SHARED_ACME_ACCOUNT_KEY", Value: "true"})
		}, `operatorConfig: {sharedACMEAccountKey: "true"}`},
		"no class, and impersonation": {func(r *running) { r.hasClass, r.impersonates = false, true },
			`{ingressClass: {enabled: false}, apiServerProxyConfig: {allowImpersonation: "true"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			r := sampleOperator(t)
			c.edit(&r)
			values := r.values()
			if diff := cmp.Diff(Merge(fromDeployment, parse(t, c.more)), values); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			rendered, err := renderWith(t, Merge(values, Values{"installCRDs": false}))
			if must.Succeed(t, err); !rendered.settings.Defaults.DefaultLoadBalancer {
				t.Error("the operator would lose a variable")
			}
		})
	}
}

// The trial runs like the operator, so it must say something about the proxies too.
func TestProxiesPullAsTheOperatorDoes(t *testing.T) {
	rendered, err := renderWith(t, parse(t, `{installCRDs: false, imagePullSecrets: [{name: a}, {name: b}]}`))
	must.Succeed(t, err)
	install, want := rendered.settings.Fleets.Install, rendered.deployment.Spec.Template.Spec.ImagePullSecrets
	class := &tsv1.ProxyClass{Spec: tsv1.ProxyClassSpec{StatefulSet: &tsv1.StatefulSet{Pod: &tsv1.Pod{ImagePullSecrets: want[1:]}}}}
	names := &tsv1.DNSConfig{Spec: tsv1.DNSConfigSpec{Nameserver: tsv1.Nameserver{Pod: &tsv1.NameserverPod{ImagePullSecrets: want}}}}
	fewer := render.Install{PullSecrets: install.PullSecrets[:1]}
	for name, template := range map[string]corev1.PodTemplateSpec{
		"proxy":                   render.Fleet{Install: install}.StatefulSet().Spec.Template,
		"with a class":            render.Fleet{Install: install, Class: class}.StatefulSet().Spec.Template,
		"nameserver with its own": render.Nameserver{Install: fewer, Config: names}.Deployment().Spec.Template,
		"nameserver":              render.Nameserver{Install: install, Config: &tsv1.DNSConfig{}}.Deployment().Spec.Template,
	} {
		if diff := cmp.Diff(want, template.Spec.ImagePullSecrets); diff != "" || len(want) != 2 {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestLossesAreNamed(t *testing.T) {
	r := sampleOperator(t)
	pod := &r.deployment.Spec.Template.Spec
	pod.HostAliases, pod.Volumes = make([]corev1.HostAlias, 1), append(pod.Volumes, corev1.Volume{Name: "ca"})
	pod.Containers = slices.Insert(pod.Containers, 0, corev1.Container{Name: "mesh"})
	if diff := cmp.Diff([]string{`container "mesh"`, "hostAliases", `volume "ca"`}, r.losses()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestImageValuesGiveTheImage(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for image, want := range map[string]string{
		"example.com:5000/towline:v2":     "example.com:5000/towline:v2",
		"example.com/towline" + digest:    "example.com/towline" + digest,
		"example.com/towline:v2" + digest: "example.com/towline" + digest,
	} {
		rendered, err := renderWith(t, Merge(ImageValues(image), Values{"installCRDs": false}))
		if must.Succeed(t, err); rendered.image() != want || rendered.settings.Fleets.Image != want {
			t.Errorf("%s gives %s, and %s for proxies", image, rendered.image(), rendered.settings.Fleets.Image)
		}
	}
}

func TestSettingsThatTheOperatorWouldRefuseAreFoundFirst(t *testing.T) {
	_, err := renderWith(t, parse(t, `{installCRDs: false, proxyConfig: {defaultTags: k8s}}`))
	if err == nil || !strings.Contains(err.Error(), "PROXY_TAGS") {
		t.Errorf("got %v", err)
	}
}

func TestSettingsAreReadFromWhereTheOperatorWillReadThem(t *testing.T) {
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "tailscale", Name: "settings"},
		Data: map[string]string{"class": "private"}}
	rendered, err := renderWith(t, parse(t, `
installCRDs: false
operatorConfig:
  extraEnv:
    - {name: OPERATOR_INGRESS_CLASS_NAME, valueFrom: {configMapKeyRef: {name: settings, key: class}}}
    - {name: PROXY_DEFAULT_CLASS, valueFrom: {configMapKeyRef: {name: absent, key: class}}}
    - {name: CLIENT_ID, valueFrom: {secretKeyRef: {name: absent, key: id}}}`), stored)
	must.Succeed(t, err)
	if got := rendered.settings; got.Defaults.IngressClass != "private" || got.Defaults.ProxyClass != "" || got.ClientID == "" {
		t.Errorf("got %+v", got)
	}
}

func TestTheClassThatRunsIsLookedFor(t *testing.T) {
	for value, want := range map[string]string{"private": "private", "tailscale": "tailscale", "": "tailscale"} {
		r := sampleOperator(t)
		container := &r.deployment.Spec.Template.Spec.Containers[0]
		container.Env = append(container.Env, corev1.EnvVar{Name: "OPERATOR_INGRESS_CLASS_NAME", Value: value})
		if got := r.ingressClass(); got != want {
			t.Errorf("%q gives %q, want %q", value, got, want)
		}
	}
}
