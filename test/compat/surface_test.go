package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/install/settings"
	"github.com/towline-k8s/towline/internal/proxy"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/test/must"
)

// outcomeFunc gives, as text, what the product makes of a setting's Beside, with or without the setting.
type outcomeFunc func(t *testing.T, s Setting, set bool) string

func TestEverySettingIsHonouredOrDocumented(t *testing.T) {
	surface := mustSurface(t)
	for name, group := range map[string]struct {
		settings []Setting
		outcome  outcomeFunc
	}{
		"annotation":     {surface.Annotations, translation},
		"value":          {surface.Values, chartRenderer()},
		"variable":       {surface.Variables, operatorSettings},
		"proxy variable": {surface.ProxyVariables, proxyOptions},
	} {
		for _, s := range group.settings {
			t.Run(name+"/"+s.Name, func(t *testing.T) { checkSetting(t, s, group.outcome(t, s, false), group.outcome(t, s, true)) })
		}
	}
}

func checkSetting(t *testing.T, s Setting, without, with string) {
	if s.Differs {
		if with != without {
			t.Error("it is listed as ignored, but has an effect")
		}
		requireDocumented(t, s.Name)
		return
	}
	text, more, less := s.Gives, with, without
	if s.Drops != "" {
		text, more, less = s.Drops, without, with
	}
	if strings.Count(more, text) <= strings.Count(less, text) || text == "" {
		t.Errorf("it makes no difference to %q in:\n%.3000s", text, with)
	}
}

// TestSignsThatAreNotShownAreAccountedFor leaves the others to TestSurface of the end-to-end tests.
func TestSignsThatAreNotShownAreAccountedFor(t *testing.T) {
	signs := mustSurface(t).Signs
	nameOf := func(sign string) string { return sign[strings.LastIndex(sign, " ")+1:] }
	for _, sign := range signs.Differ {
		requireDocumented(t, nameOf(sign))
	}
	for sign, file := range signs.Elsewhere {
		if !strings.Contains(readText(t, "../../"+file), nameOf(sign)) {
			t.Errorf("%s does not look for %s", file, sign)
		}
	}
}

func requireDocumented(t *testing.T, name string) {
	t.Helper()
	if !strings.Contains(readText(t, "../../docs/migrate/differences.md"), "`"+name+"`") {
		t.Errorf("docs/migrate/differences.md does not name %s", name)
	}
}

// given lays a setting and what it needs over base.
func given(base map[string]string, s Setting, set bool) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	for name, value := range s.Beside {
		all[name] = fmt.Sprint(value)
	}
	if set {
		all[s.Name] = fmt.Sprint(s.Value)
	}
	return all
}

func translation(t *testing.T, s Setting, set bool) string {
	object := metav1.ObjectMeta{Namespace: "shop", Name: "web", Annotations: given(nil, s, set)}
	if strings.HasSuffix(s.Kind, " label") {
		object.Labels, object.Annotations = object.Annotations, given(nil, s, false)
	}
	var result translate.Result
	if s.Kind == "Service" {
		svc := anyCluster{}.Service("", "")
		svc.ObjectMeta = object
		result = translate.Service(svc, anyCluster{}, translate.Defaults{})
	} else {
		backend := &networkingv1.IngressServiceBackend{Name: "web", Port: networkingv1.ServiceBackendPort{Number: 80}}
		spec := networkingv1.IngressSpec{IngressClassName: new("tailscale"), DefaultBackend: &networkingv1.IngressBackend{Service: backend}}
		result = translate.Ingress(&networkingv1.Ingress{ObjectMeta: object, Spec: spec}, anyCluster{}, translate.Defaults{})
	}
	encoded, err := json.Marshal(result.Spec)
	must.Succeed(t, err)
	return string(encoded)
}

// anyCluster has whatever is looked up.
type anyCluster struct{ translate.NoBoundaries }

func (anyCluster) Service(namespace, name string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       corev1.ServiceSpec{ClusterIP: "10.96.0.9", Ports: []corev1.ServicePort{{Port: 80}}},
	}
}

func (anyCluster) ProxyGroup(string) *tsv1.ProxyGroup {
	return &tsv1.ProxyGroup{Spec: tsv1.ProxyGroupSpec{Type: tsv1.ProxyGroupTypeIngress}}
}

func (anyCluster) IngressClass(string) *networkingv1.IngressClass {
	return &networkingv1.IngressClass{Spec: networkingv1.IngressClassSpec{Controller: names.IngressController}}
}

func (anyCluster) EndpointSlices(string, string) []discoveryv1.EndpointSlice { return nil }
func (anyCluster) DNSSuffix(string) string                                   { return "net.ts.net" }

func operatorSettings(t *testing.T, s Setting, set bool) string {
	env := given(map[string]string{"OPERATOR_NAMESPACE": "tailscale", "PROXY_IMAGE": "towline",
		"CLIENT_ID_FILE": "id", "CLIENT_SECRET_FILE": "secret"}, s, set)
	read, err := settings.Read(func(name string) string { return env[name] })
	must.Succeed(t, err)
	return fmt.Sprintf("%+v", read)
}

func proxyOptions(t *testing.T, s Setting, set bool) string {
	env := given(map[string]string{wire.EnvPodName: "web-0", wire.EnvPodNamespace: "tailscale",
		wire.EnvPodUID: "u", wire.EnvPodIPs: "10.0.0.9"}, s, set)
	var options proxy.Options
	must.Succeed(t, options.ReadEnv(func(name string) string { return env[name] }))
	return fmt.Sprintf("%+v", options)
}

// chartRenderer renders each set of values once.
func chartRenderer() outcomeFunc {
	rendered := map[string]string{}
	return func(t *testing.T, s Setting, set bool) string {
		values := map[string]any{"installCRDs": false}
		maps.Copy(values, s.Beside)
		if set {
			values[s.Name] = s.Value
		}
		args := []string{"template", "release", "../../charts/towline"}
		for _, name := range slices.Sorted(maps.Keys(values)) {
			encoded, err := json.Marshal(values[name])
			must.Succeed(t, err)
			args = append(args, "--set-json="+name+"="+string(encoded))
		}
		key := strings.Join(args, " ")
		if rendered[key] == "" {
			rendered[key] = withReadVariables(t, runHelm(t, args))
		}
		return rendered[key]
	}
}

func runHelm(t *testing.T, args []string) string {
	path, err := programs.Helm.Path(t.Context())
	must.Succeed(t, err)
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+os.DevNull), t.Output()
	out, err := cmd.Output()
	must.Succeed(t, err)
	return string(out)
}

var renderedVariable = regexp.MustCompile(`(?m)^ +- name: [A-Z0-9_]+\n +value: .*\n`)

// withReadVariables replaces the Deployment's variables by NAME=value for each
// that the operator asks for: a value that only sets an unread one is not honoured.
func withReadVariables(t *testing.T, manifests string) string {
	env := map[string]string{}
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		if strings.Contains(document, "\nkind: Deployment\n") {
			var deployment appsv1.Deployment
			must.Succeed(t, yaml.Unmarshal([]byte(document), &deployment))
			for _, variable := range deployment.Spec.Template.Spec.Containers[0].Env {
				env[variable.Name] = variable.Value
			}
		}
	}
	var read []string
	_, err := settings.Read(func(name string) string {
		read = append(read, name+"="+env[name])
		return env[name]
	})
	must.Succeed(t, err)
	return strings.Join(read, "\n") + "\n" + renderedVariable.ReplaceAllString(manifests, "")
}

func mustSurface(t *testing.T) Surface {
	t.Helper()
	surface, err := ReadSurface()
	must.Succeed(t, err)
	return surface
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must.Succeed(t, err)
	return string(text)
}
