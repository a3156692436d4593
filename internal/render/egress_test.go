package render_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/internal/render"
)

func TestOnlyEgressGroupsHaveTheGateAndTheDrain(t *testing.T) {
	for groupType, want := range map[tsv1.ProxyGroupType]bool{"egress": true, "ingress": false, "": false} {
		pod := render.Fleet{GroupType: groupType}.StatefulSet().Spec.Template.Spec
		gated := slices.Contains(pod.ReadinessGates, corev1.PodReadinessGate{ConditionType: "tailscale.com/egress-services"})
		hooks := pod.Containers[0].Lifecycle
		drained := hooks != nil && hooks.PreStop.HTTPGet.Path == "/internal-egress-services-preshutdown" &&
			hooks.PreStop.HTTPGet.Port.IntVal == 9002
		if gated != want || drained != want || (*pod.TerminationGracePeriodSeconds == 360) != want {
			t.Errorf("type %q: gate %t, hook %t, %d s of grace", groupType, gated, drained, *pod.TerminationGracePeriodSeconds)
		}
	}
}

func TestAClassDecidesWhetherEgressMayBePrivileged(t *testing.T) {
	for pod, want := range map[string]bool{
		"{}":                                    true,
		"securityContext: {fsGroup: 5}":         true,
		"securityContext: {runAsNonRoot: true}": false,
		"securityContext: {runAsUser: 1000}":    false,
		"tailscaleContainer: {securityContext: {readOnlyRootFilesystem: true}}":                      false,
		"tailscaleContainer: {securityContext: {privileged: true}}":                                  true,
		"tailscaleContainer: {securityContext: {capabilities: {add: [NET_ADMIN]}}}":                  true,
		"tailscaleContainer: {securityContext: {runAsUser: 1000, capabilities: {add: [NET_ADMIN]}}}": false,
	} {
		class := &tsv1.ProxyClass{Spec: tsv1.ProxyClassSpec{StatefulSet: &tsv1.StatefulSet{}}}
		if err := yaml.UnmarshalStrict([]byte(pod), &class.Spec.StatefulSet.Pod); err != nil {
			t.Fatal(err)
		}
		fleet := render.Fleet{Egress: render.EgressAll, Class: class}
		if fleet.ClassAllowsRedirect() != want {
			t.Errorf("%s: want %t", pod, want)
		}
		if want && *fleet.StatefulSet().Spec.Template.Spec.Containers[0].SecurityContext.RunAsUser != 0 {
			t.Errorf("%s: the container does not run as user 0", pod)
		}
	}
}

func TestNameserverImage(t *testing.T) {
	const own = "registry:5000/towline:v1@sha256:00"
	for asked, want := range map[tsv1.NameserverImage]struct {
		image   string
		ignored bool
	}{
		{}: {own, false},
		{Repo: "tailscale/k8s-nameserver", Tag: "stable"}: {own, true},
		{Tag: "unstable"}:                   {own, true},
		{Repo: "mirror/towline"}:            {"mirror/towline:v1", false},
		{Repo: "mirror/towline", Tag: "v2"}: {"mirror/towline:v2", false},
	} {
		config := &tsv1.DNSConfig{Spec: tsv1.DNSConfigSpec{Nameserver: tsv1.Nameserver{Image: &asked}}}
		if image, ignored := (render.Nameserver{Install: render.Install{Image: own}, Config: config}).ChosenImage(); image != want.image ||
			ignored != want.ignored {
			t.Errorf("%+v: got %s, %t", asked, image, ignored)
		}
	}
}

func TestOnlyAPodThatForwardsEveryPortRefusesASidecar(t *testing.T) {
	for mode, want := range map[render.EgressMode]string{render.NoEgress: "", render.EgressDeclared: "", render.EgressAll: "false"} {
		if got := (render.Fleet{Egress: mode}).StatefulSet().Spec.Template.Labels["sidecar.istio.io/inject"]; got != want {
			t.Errorf("mode %d: the label is %q, want %q", mode, got, want)
		}
	}
}

func TestAProxyClassMayAskForASidecar(t *testing.T) {
	const inject = "sidecar.istio.io/inject"
	class := &tsv1.ProxyClass{Spec: tsv1.ProxyClassSpec{StatefulSet: &tsv1.StatefulSet{Pod: &tsv1.Pod{Labels: tsv1.Labels{inject: "true"}}}}}
	if got := (render.Fleet{Egress: render.EgressAll, Class: class}).StatefulSet().Spec.Template.Labels[inject]; got != "true" {
		t.Errorf("the label is %q", got)
	}
}
